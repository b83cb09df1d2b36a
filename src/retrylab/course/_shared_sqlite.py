"""An SQLite connection that takes its locks in the lab's Redis, and not on its file.

Under Docker Desktop, the notebook and the worker share the file but not its locks. Each would take
the other's journal for that of a crashed process, and roll it back.
"""

import contextlib
import functools
import random
import sqlite3
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from retrylab.record.real_time import RealTime
from retrylab.servers.sink import current_namespace

BUSY_SECONDS = 5  # the default of sqlite3.connect


class Lock:
    """Held by the only subscriber to a channel, so a process that is killed lets go of it."""

    def __init__(self, name: str, seconds: float) -> None:
        namespace = current_namespace()
        self._redis, self._channel = namespace.redis, namespace.key("sqlite", name)
        self._subscription = self._redis.pubsub()
        self._seconds = seconds

    def acquire(self) -> None:
        deadline = RealTime.monotonic() + self._seconds
        while not self._subscription.subscribed:
            self._subscription.subscribe(self._channel)
            self._subscription.get_message(timeout=None)
            if self._redis.pubsub_numsub(self._channel)[0][1] > 1:
                self.release()
                if RealTime.monotonic() > deadline:
                    raise sqlite3.OperationalError("database is locked")
                RealTime.sleep(random.SystemRandom().uniform(0, 0.01))

    def release(self) -> None:
        if self._subscription.subscribed:
            self._subscription.unsubscribe()
        while self._subscription.subscribed:
            self._subscription.get_message(timeout=None)

    def close(self) -> None:
        self._subscription.close()


class Connection(sqlite3.Connection):
    """One transaction writes at a time, and others can read until it commits, as in SQLite."""

    def __init__(self, database: str, timeout: float = BUSY_SECONDS, **options: Any) -> None:
        options["uri"] = True
        super().__init__(f"{Path(database).as_uri()}?nolock=1", **options)
        self._writer, self._file = Lock("writer", timeout), Lock("file", timeout)
        self.execute("PRAGMA journal_mode = MEMORY")
        self.execute("PRAGMA synchronous = OFF")  # nothing here has to last

    @contextlib.contextmanager
    def locked(self, statement: str = "") -> Iterator[None]:
        """Lock the file for one statement, and keep other writers out until a write commits."""
        try:
            if statement and not statement.lstrip().upper().startswith(("SELECT", "PRAGMA")):
                self._writer.acquire()
            self._file.acquire()
            yield
        finally:
            self._file.release()
            if not self.in_transaction:
                self._writer.release()

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        return super().cursor(_locking(factory))

    def execute(self, *statement: Any) -> Any:
        return self.cursor().execute(*statement)

    def commit(self) -> None:
        with self.locked():
            super().commit()

    def rollback(self) -> None:
        with self.locked():
            super().rollback()

    def close(self) -> None:
        super().close()
        self._writer.close()
        self._file.close()


@functools.cache
def _locking(cursor_class: Any) -> type:
    """A subclass that runs each statement to its end under the locks, and keeps the rows."""

    class Cursor(cursor_class):  # type: ignore[misc]
        _rows: Iterator[Any] = iter(())

        def execute(self, statement: str, *parameters: Any) -> "Cursor":
            with self.connection.locked(statement):
                super().execute(statement, *parameters)
                self._rows = iter(super().fetchall())
            return self

        def executemany(self, statement: str, parameters: Any) -> Any:
            with self.connection.locked(statement):
                return super().executemany(statement, parameters)

        def __next__(self) -> Any:
            return next(self._rows)

        def fetchone(self) -> Any:
            return next(self._rows, None)

        def fetchmany(self, size: int = 1) -> list[Any]:
            return list(islice(self._rows, size))

        def fetchall(self) -> list[Any]:
            return list(self._rows)

    return Cursor
