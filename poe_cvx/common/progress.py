"""The callback type through which long-running jobs report progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]  # (label, completed_count, total_count)
