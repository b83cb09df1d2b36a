"""Where the site and the payment service keep their records: in the lab, or else in a file."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from retrylab.cells.redis_client import unrecorded_client
from retrylab.record.recorder import recorder_or_none
from retrylab.servers.sink import current_namespace, scope_key
from retrylab.trace.events import Event

FILE = "crawler.sqlite3"
_TABLE = "CREATE TABLE IF NOT EXISTS hashes (name, field, value, PRIMARY KEY (name, field))"


class FileHashes:
    """The Redis hash commands that the crawler uses, on a file, which outlives any server."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def hget(self, name: str, field: str) -> Any:
        rows = self._run("SELECT value FROM hashes WHERE name = ? AND field = ?", name, field)
        return rows[0] if rows else None

    def hvals(self, name: str) -> list[Any]:
        return self._run("SELECT value FROM hashes WHERE name = ?", name)

    def hset(self, name: str, field: str, value: str) -> None:
        self._run("REPLACE INTO hashes VALUES (?, ?, ?)", name, field, value)

    def hsetnx(self, name: str, field: str, value: str) -> bool:
        insert = "INSERT OR IGNORE INTO hashes VALUES (?, ?, ?) RETURNING 1"
        return bool(self._run(insert, name, field, value))

    def hincrby(self, name: str, field: str) -> int:
        add = "INSERT INTO hashes VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET value = value + 1"
        return int(self._run(f"{add} RETURNING value", name, field)[0])

    def hdel(self, name: str, field: str) -> None:
        self._run("DELETE FROM hashes WHERE name = ? AND field = ?", name, field)

    def _run(self, statement: str, *values: str) -> list[Any]:
        # A connection for each command, since a pool process must not use its parent's.
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_TABLE)
            return [value for (value,) in database.execute(statement, values)]


def is_plain_celery() -> bool:
    """Say whether this is a worker or a caller that has a broker of its own, and no lab."""
    return recorder_or_none() is None and "CELERY_BROKER_URL" in os.environ


def bookkeeping() -> Any:
    """Return the client that holds the marks and the charges."""
    return FileHashes(Path(FILE)) if is_plain_celery() else unrecorded_client()


def site_records() -> tuple[Any, str, str]:
    """Return the site's client, and the keys of its scripts and of its counts of requests."""
    if is_plain_celery():
        return bookkeeping(), "scripts", "requests"
    return current_namespace().redis, scope_key("scripts"), scope_key("requests")


def record_for_task(event: Event) -> None:
    """Record an event if a task is running in the lab."""
    if (recorder := recorder_or_none()) and recorder.stamp:
        recorder.record(event)
