"""The single interface for running folds, sweeps and audio analyses on local cores or on a Dask cluster."""

import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from poe_cvx.common import memory
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback

DEFAULT_BATCH_SIZE = 8
PARENT_POLL_INTERVAL_SECONDS = 0.5
WORKER_KILLED_MESSAGE = "a worker was killed, probably because it ran out of memory; use fewer jobs, items or kernels"

Task = TypeVar("Task")
Result = TypeVar("Result")


def _run_single_threaded(function: Callable[[Task], Result], task: Task) -> Result:
    from threadpoolctl import threadpool_limits

    # The workers already occupy every core, and one BLAS thread makes results independent of where a task runs.
    with threadpool_limits(1):
        return function(task)


def _run_in_worker(
    function: Callable[[Task], Result], task: Task, memory_limit_bytes: int | None
) -> tuple[Result, list[Any]]:
    """Return the result and the warnings that the task issued, which the parent reissues."""
    memory.worker_memory_budget.set(memory_limit_bytes)
    with warnings.catch_warnings(record=True) as recorded_warnings:
        return function(task), [warning.message for warning in recorded_warnings]


def _start_parent_watchdog(parent_pid: int) -> None:
    """Make this worker exit when its parent does. A parent that is terminated by a signal cannot stop its workers."""
    import psutil

    def exit_after_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_POLL_INTERVAL_SECONDS)
        os._exit(1)

    Thread(target=exit_after_parent, daemon=True).start()


@dataclass(frozen=True)
class Workers:
    """Where parallel tasks run: in local processes or on a Dask cluster.

    Parameters
    ----------
    jobs : int, optional
        The number of local processes; by default, one per core. With 1, tasks run in the calling process.
    scheduler : str, optional
        The address of a Dask scheduler. It takes precedence over `jobs`.
    """

    jobs: int | None = None
    scheduler: str | None = None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Apply a function to every task, with one BLAS thread per task.

        Parameters
        ----------
        function : callable
            A picklable function of one task.
        tasks : iterable
            The arguments of `function`.

        Returns
        -------
        iterator
            The results in task order, each yielded as soon as it is available.

        Raises
        ------
        InputError
            During iteration, if a worker is killed, Dask is not installed, or `scheduler` is unreachable.
        """
        run_task = partial(_run_single_threaded, function)
        if self.scheduler:
            return self._map_on_cluster(run_task, tasks)
        return map(run_task, tasks) if self.jobs == 1 else self._map_in_processes(run_task, list(tasks))

    def _map_in_processes(self, run_task: Callable[[Task], Result], tasks: list[Task]) -> Iterator[Result]:
        import joblib  # slow to import, and not needed for a single solve

        # Workers start simultaneously, so without a limit each would assume that all free memory is available to it.
        worker_count = min(joblib.effective_n_jobs(self.jobs or -1), len(tasks))
        memory_limit_bytes = memory.get_available_memory() // worker_count if worker_count > 1 else None
        parallel = joblib.Parallel(
            n_jobs=self.jobs or -1, return_as="generator", initializer=_start_parent_watchdog, initargs=(os.getpid(),)
        )
        calls = (joblib.delayed(_run_in_worker)(run_task, task, memory_limit_bytes) for task in tasks)
        try:
            for result, messages in parallel(calls):
                for message in messages:
                    warnings.warn(message, stacklevel=2)
                yield result
        except BrokenExecutor as error:
            raise InputError(WORKER_KILLED_MESSAGE) from error

    def _map_on_cluster(self, run_task: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        import joblib

        with self._connect_client() as client:
            from distributed import KilledWorker

            with joblib.parallel_config(backend="dask", client=client):
                parallel = joblib.Parallel(n_jobs=-1, return_as="generator")
            try:  # catch_warnings is not thread-safe and Dask workers are threaded, so warnings stay in their logs.
                yield from parallel(joblib.delayed(partial(run_task, task))() for task in tasks)
            except KilledWorker as error:
                raise InputError(WORKER_KILLED_MESSAGE) from error

    def _connect_client(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            remedy = 'from the checkout, run: pip install ".[dask]"'
            raise InputError(Parameter("scheduler"), f" needs Dask; {remedy}") from error
        try:
            return Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot connect to a Dask scheduler at {self.scheduler}; check the address") from error


def map_in_batches(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    label: str,
    workers: Workers | None,
    progress: ProgressCallback | None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    *,
    compute_intensive: bool = False,
) -> list[Result]:
    """Apply `function` to every task, dispatching `batch_size` tasks at a time and calling `progress` per batch.

    A single batch runs in this process, which is faster than starting workers. If it is `compute_intensive`, it runs
    on the cluster if there is one, and otherwise with all BLAS threads.
    """
    workers, run_batch = workers or Workers(1), partial(_run_batch, function)
    batches = [tasks[start : start + batch_size] for start in range(0, len(tasks), batch_size)]
    if len(batches) > 1 or (compute_intensive and workers.scheduler):
        results_by_batch = workers.map(run_batch, batches)
    else:
        results_by_batch = map(run_batch, batches) if compute_intensive else Workers(1).map(run_batch, batches)
    results: list[Result] = []
    for batch_results in results_by_batch:
        results += batch_results
        if progress:
            progress(label, len(results), len(tasks))
    return results


def _run_batch(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return [function(task) for task in tasks]
