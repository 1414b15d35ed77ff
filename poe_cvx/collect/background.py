"""Running a job of `jobs.py` in a child process, so that it can neither block nor crash the server."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Event, Thread
from typing import Any

import psutil

from poe_cvx.common.subprocesses import GeneratorProcess, ProcessExitError

MIN_COOLDOWN_SECONDS = 1.0  # between runs
RETRY_DELAY_SECONDS = 15.0  # after a failed run
NICE_INCREMENT = 5


class BackgroundJob:
    """A job that runs after `schedule`. Calls that arrive before a run starts are coalesced into that run.

    `result` is the latest result, and has the key "error" if the run failed. After a run, the job waits for
    `cooldown_factor` times the run's duration.
    """

    def __init__(
        self,
        name: str,
        runner_arguments: dict[str, Any],
        cooldown_factor: float,
        on_result: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self.result: dict[str, Any] = {}
        self.success_count = 0
        self._name, self._runner_arguments = name, runner_arguments
        self._cooldown_factor, self._on_result = cooldown_factor, on_result
        self._scheduled, self._closed = Event(), Event()
        self._thread = Thread(target=self._run_loop, daemon=True)
        self._child: GeneratorProcess[str] | None = None

    def start(self) -> None:
        self._thread.start()

    def schedule(self) -> None:
        self._scheduled.set()

    def close(self) -> None:
        self._closed.set()
        self._scheduled.set()
        while self._thread.is_alive():
            if child := self._child:
                child.kill()
            self._thread.join(0.1)

    def _run_loop(self) -> None:
        while self._scheduled.wait() and not self._closed.is_set():
            self._scheduled.clear()
            start_time, result = time.monotonic(), self._run_job()
            if self._closed.is_set():
                break
            if (error := result.get("error")) and error != self.result.get("error"):
                logging.getLogger(__name__).warning("Warning: the %s failed: %s", self._name, error)
            self.result, self.success_count = result, self.success_count + (not error)
            if self._on_result:
                self._on_result(result)
            cooldown_seconds = max(MIN_COOLDOWN_SECONDS, self._cooldown_factor * (time.monotonic() - start_time))
            if self._closed.wait(RETRY_DELAY_SECONDS if error else cooldown_seconds):
                break
        self._close_child()

    def _run_job(self) -> dict[str, Any]:
        try:
            self._child = child = self._child or self._start_child()
            return json.loads(child.get_next())
        except (OSError, ProcessExitError):
            self._close_child()
            return {"error": "its process exited, possibly because it ran out of memory"}

    def _start_child(self) -> GeneratorProcess[str]:
        child = GeneratorProcess(self._name, _generate_results, self._name, self._runner_arguments)
        with suppress(psutil.Error):
            child.process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", child.process.nice() + NICE_INCREMENT))
        return child

    def _close_child(self) -> None:
        if child := self._child:
            child.close()
        self._child = None


def _generate_results(job_name: str, runner_arguments: dict[str, Any]) -> Iterator[str]:
    from poe_cvx.collect.jobs import generate_job_results  # slow to import, and only the child needs it

    return generate_job_results(job_name, runner_arguments)
