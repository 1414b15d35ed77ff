"""One benchmark solve in a child process, which is killed if it exceeds a time or memory limit."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import psutil

from poe_cvx.common.errors import InputError
from poe_cvx.common.subprocesses import GeneratorProcess, ProcessExitError
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import solve
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.sdpa import solve_with_sdpa

BenchmarkStatus = Literal["certified", "uncertified", "time cap", "memory cap", "refused", "skipped"]
MEMORY_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class BenchmarkResult:
    """The cost of a solve, excluding interpreter startup and problem generation. The field names are JSON keys."""

    status: BenchmarkStatus
    seconds: float | None = None
    megabytes: float | None = None
    gap: float | None = None


def run_with_limits(
    problem: Problem, solver: str, tol: float, max_seconds: float, max_megabytes: float
) -> BenchmarkResult:
    """Solve `problem` in a child process, polling its elapsed time and resident memory against the limits."""
    try:
        with GeneratorProcess("bench", _run_solver, problem, solver, tol) as child:
            baseline_bytes = child.get_next()
            child.request_next()
            start_time, peak_megabytes = time.perf_counter(), 0.0
            while True:
                is_finished = child.has_response(MEMORY_POLL_SECONDS)
                peak_megabytes = max(peak_megabytes, (_measure_resident_bytes(child.process) - baseline_bytes) / 2**20)
                if peak_megabytes > max_megabytes:
                    return BenchmarkResult("memory cap", time.perf_counter() - start_time, peak_megabytes)
                if is_finished:
                    status, seconds, gap = child.receive_value()
                    return BenchmarkResult(status, seconds, peak_megabytes, gap)
                if time.perf_counter() - start_time > max_seconds:
                    return BenchmarkResult("time cap", max_seconds, peak_megabytes)
    except (ProcessExitError, psutil.NoSuchProcess) as error:
        raise InputError(
            f"the process of solver {solver} on {problem.n} items exited unexpectedly; lower --max-memory"
        ) from error


def _measure_resident_bytes(process: psutil.Process) -> int:
    """Return the resident memory of `process` and its descendants, among which is SDPA's process."""
    byte_count = process.memory_info().rss
    for descendant in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            byte_count += descendant.memory_info().rss
    return byte_count


def _run_solver(problem: Problem, solver: str, tol: float) -> Iterator[Any]:
    """Yield the resident bytes before the solve, then (status, seconds, gap).

    The solution stays allocated while the generator is suspended, so the parent's last memory sample includes it.
    """
    is_cvxpy_form = solver in ("verbatim", "reduced")
    if is_cvxpy_form:
        import poe_cvx.solvers.sdp  # noqa: F401  # exclude the import from the measurement
    yield psutil.Process().memory_info().rss
    try:
        if solver == "sdpa":
            solution = solve_with_sdpa(Relaxation.from_problem(problem), tol)
        elif is_cvxpy_form:
            solution = solve(problem, "sdp", tol=tol, form=solver)
        else:
            solution = solve(problem, solver, tol=tol, allow_cvxpy_fallback=False)
        yield "certified" if solution.certified else "uncertified", solution.seconds, solution.certificate.gap
    except InputError:
        yield "refused", None, None
