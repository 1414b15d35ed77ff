"""A generator that runs in a child process, so that the parent can time it out, measure it and survive its crash.

This uses the process class of joblib's loky, and not its executor. The executor may restart its worker, which would
lose the generator's state, and it leaks named semaphores when the parent is killed.
"""

import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, Generic, Self, TypeVar

import psutil
from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker
from joblib.externals.loky.backend.process import LokyProcess

Value = TypeVar("Value")
_START_LOCK = Lock()


class ProcessExitError(Exception):
    """Raised when the child process exits before it sends the requested value."""

    def __init__(self, exit_code: int | None) -> None:
        super().__init__(f"exit code {exit_code}")


class GeneratorProcess(Generic[Value]):
    """Run `generator_function(*args)` in a new interpreter, which computes one value per request.

    The function must be importable, and `args` and the values must be picklable. The child's stdout goes to stderr.
    The child ignores Ctrl-C: the parent handles it and calls `close`, as leaving a `with` block does. The child
    also exits when the parent does, even in the middle of a computation.
    """

    def __init__(self, name: str, generator_function: Callable[..., Iterator[Value]], *args: Any) -> None:
        self._next_request = pickle.dumps((generator_function, args))
        self._connection, child_connection = multiprocessing.Pipe()
        self._loky_process = LokyProcess(target=_serve_requests, name=name, args=(child_connection,), daemon=True)
        with child_connection, _configure_child_startup():
            self._loky_process.start()
            self.process = psutil.Process(self._loky_process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_next(self, timeout: float | None = None) -> Value:
        """Request and return the next value. Raise TimeoutError after `timeout` seconds, or ProcessExitError."""
        start_time = time.monotonic()
        self.request_next()
        if timeout is not None and not self.has_response(max(0.0, start_time + timeout - time.monotonic())):
            raise TimeoutError(f"process {self._loky_process.name} sent no value within {timeout:g} s")
        return self.receive_value()

    def request_next(self) -> None:
        """Start computing the next value, without waiting for it."""
        request, self._next_request = self._next_request, b""  # only the first request carries the function
        with self._translate_disconnection():
            self._connection.send_bytes(request)

    def has_response(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds until `receive_value` would not block."""
        with self._translate_disconnection():
            return self._connection.poll(timeout)

    def receive_value(self) -> Value:
        with self._translate_disconnection():
            return self._connection.recv()

    def kill(self) -> None:
        """Kill the child. Unlike the other methods, this may be called from any thread."""
        with suppress(psutil.NoSuchProcess):
            self.process.kill()

    def close(self) -> None:
        self.kill()
        self._loky_process.join()
        self._connection.close()

    @contextmanager
    def _translate_disconnection(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            self._loky_process.join()
            raise ProcessExitError(self._loky_process.exitcode) from error


@contextmanager
def _configure_child_startup() -> Iterator[None]:
    """Temporarily set the process state that a child inherits and for which loky has no argument."""
    with _START_LOCK, ExitStack() as stack:
        # loky and the resource trackers start with -m or -c, which would import from the working directory.
        # That directory may contain untrusted files.
        if not os.environ.get("PYTHONSAFEPATH"):
            os.environ["PYTHONSAFEPATH"] = "1"
            stack.callback(os.environ.pop, "PYTHONSAFEPATH")
        # multiprocessing forbids children of a daemon because they could be orphaned. Ours exit with the parent.
        parent = multiprocessing.current_process()
        stack.callback(setattr, parent, "daemon", parent.daemon)
        parent.daemon = False
        if os.name == "posix":
            # The child inherits the mask, which covers its startup. Starting a tracker clears it, so they go first.
            resource_tracker.ensure_running()
            loky_resource_tracker.ensure_running()
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield


def _serve_requests(connection: Connection) -> None:
    """The child's entry point."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # the parent's stdout may be JSON
    requests: SimpleQueue[bytes] = SimpleQueue()

    def receive_requests() -> None:
        with suppress(EOFError, OSError):
            while True:
                requests.put(connection.recv_bytes())
        os._exit(0)  # the parent has exited or was killed

    Thread(target=receive_requests, daemon=True).start()
    generator_function, args = pickle.loads(requests.get())
    for value in generator_function(*args):
        with suppress(ConnectionError):  # receive_requests then exits
            connection.send(value)
        requests.get()
