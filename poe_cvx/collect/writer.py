"""The survey's single write connection to its store, with group commit of concurrent requests."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from poe_cvx.data.store import checkpoint_store, close_store, open_store

COMMIT_INTERVAL_SECONDS = 0.005  # between transactions, so that writers in other processes are not starved

Result = TypeVar("Result")
StoreOperation = Callable[[sqlite3.Connection], Result]


class StoreWriter:
    """`error_message` describes the latest write failure, and is empty once a write has succeeded."""

    def __init__(self, path: Path) -> None:
        self.path, self.error_message = path, ""
        self._db = open_store(path, for_serving=True)
        self._db.row_factory = sqlite3.Row
        self._queue: list[tuple[StoreOperation[Any], asyncio.Future[Any]]] = []
        self._drain_task: asyncio.Task[None] | None = None

    async def run_transaction(self, operation: StoreOperation[Result]) -> Result:
        """Return the result of `operation` once its writes are durable. If it raises, they are rolled back."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append((operation, future))
        if self._drain_task is None or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain_queue())
        return await future

    async def close(self) -> None:
        if self._drain_task:
            await self._drain_task
        close_store(self._db)

    async def _drain_queue(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                await asyncio.to_thread(self._db.execute, "BEGIN IMMEDIATE")
                initial_change_count = self._db.total_changes
                resolvers = [self._run_in_savepoint(operation, future) for operation, future in batch]
                await asyncio.to_thread(self._db.commit)
                if self._db.total_changes > initial_change_count:  # a read-only commit does not prove recovery
                    self.error_message = ""
                await asyncio.to_thread(checkpoint_store, self._db)
            except sqlite3.Error as error:
                with suppress(sqlite3.Error):
                    self._db.rollback()
                resolvers = [partial(future.set_exception, self._report_write_error(error)) for _, future in batch]
            for resolve_future, (_, future) in zip(resolvers, batch, strict=True):
                if not future.cancelled():
                    resolve_future()
            await asyncio.sleep(COMMIT_INTERVAL_SECONDS)

    def _run_in_savepoint(self, operation: StoreOperation[Any], future: asyncio.Future[Any]) -> Callable[[], None]:
        """Run one operation, and return a callback that resolves `future` with its result or exception."""
        self._db.execute("SAVEPOINT request")
        try:
            resolve_future = partial(future.set_result, operation(self._db))
        except sqlite3.Error:
            raise
        except Exception as error:
            self._db.execute("ROLLBACK TO request")
            resolve_future = partial(future.set_exception, error)
        self._db.execute("RELEASE request")
        return resolve_future

    def _report_write_error(self, error: sqlite3.Error) -> HTTPException:
        """Record and log `error`, and return the HTTP error for the participant."""
        if self.error_message != (message := f"{self.path.name} cannot be written: {error}"):
            logging.getLogger(__name__).warning("Warning: %s", message)
        self.error_message = message
        cause = {
            sqlite3.SQLITE_FULL: "The survey's disk is full",
            sqlite3.SQLITE_BUSY: "Another program is editing the survey's answers",
        }.get(getattr(error, "sqlite_errorcode", 0), "The survey cannot write to its disk")
        return HTTPException(507, f"{cause}, so this was not saved. Tell the researcher, or try again later.")
