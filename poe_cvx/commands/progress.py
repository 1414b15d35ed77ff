"""Progress display on standard error. Work that finishes within the initial delay displays nothing."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poe_cvx.solvers import Progress

INITIAL_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 5.0  # when standard error is a file or a pipe


class _ProgressLine:
    """A rate-limited progress line. tqdm is imported only after the initial delay."""

    def __init__(self, **tqdm_options: Any) -> None:
        self._tqdm_options = tqdm_options
        self._bar: Any = None
        self._is_terminal = sys.stderr.isatty()
        self._next_update_time = time.monotonic() + (
            INITIAL_DELAY_SECONDS if self._is_terminal else LOG_INTERVAL_SECONDS
        )

    def update(self, label: str, completed: int = 0, total: int | None = None) -> None:
        if time.monotonic() < self._next_update_time:
            return
        self._next_update_time = time.monotonic() + (0.1 if self._is_terminal else LOG_INTERVAL_SECONDS)
        if not self._is_terminal:
            sys.stderr.write(f"{label}: {completed} of {total}\n" if total else f"{label}\n")
        elif self._bar is None or self._bar.total != total or completed < self._bar.n:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=label, initial=completed, total=total, leave=False, dynamic_ncols=True, **self._tqdm_options
            )
        else:
            self._bar.desc, self._bar.n = label, completed
            self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def track_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(label, completed, total)` for a sequence of tasks, such as folds or audio files."""
    line = _ProgressLine(bar_format="{desc}: {n} of {total} |{bar}| {remaining} left")
    try:
        yield line.update
    finally:
        line.close()


def estimate_remaining_seconds(earlier: "Progress", current: "Progress") -> float | None:
    """Extrapolate the time until the gap reaches `tol`, assuming exponential decay; None if that is unreliable."""
    earlier_gap, gap = earlier.certificate.gap, current.certificate.gap
    if not current.tol < gap < min(earlier_gap / 1.5, 0.1):
        return None
    return (current.seconds - earlier.seconds) * math.log(gap / current.tol) / math.log(min(earlier_gap, 1.0) / gap)


@contextmanager
def track_solve() -> Iterator[Callable[["Progress"], None]]:
    """Yield the `progress` callback of a solve."""
    line = _ProgressLine(bar_format="{desc}")
    history: list[Progress] = []

    def report_progress(current: "Progress") -> None:
        history.append(current)
        remaining_seconds = estimate_remaining_seconds(history[len(history) // 3], current)
        line.update(
            f"Solving: iteration {current.iteration:,}, {current.seconds:.0f} s, "
            f"objective {current.certificate.objective:.6g}, gap {current.certificate.gap:.1e}"
            + (f", about {math.ceil(remaining_seconds):,} s left" if remaining_seconds and len(history) > 2 else "")
        )

    try:
        yield report_progress
    finally:
        line.close()
