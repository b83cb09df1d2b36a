"""The crawler's SQLite database, which the caller and the worker both open."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from retrylab.draw.description import silent
from retrylab.errors import LabError
from retrylab.record.recorder import current_recorder
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev


class RowMissing(ev.Action):
    """A task looked a page up, and found no row."""


silent(RowMissing)


def _path() -> Path:
    # In the notebook's folder, the only one that a container shares, and one for each namespace.
    return Path(f".pages-{current_namespace().id}{current_recorder().scope}.sqlite").absolute()


def _reading() -> contextlib.AbstractContextManager[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{_path().as_uri()}?mode=ro", uri=True))


def url_of(page_id: int) -> str | None:
    """Look a page up, on a connection of its own."""
    with _reading() as db:
        row = db.execute("SELECT url FROM pages WHERE id = ?", [page_id]).fetchone()
    if row is None and (recorder := current_recorder()).stamp:
        recorder.record(RowMissing())
    return row[0] if row else None


def committed_urls() -> list[str]:
    with _reading() as db:
        return [url for (url,) in db.execute("SELECT url FROM pages ORDER BY id")]


@contextlib.contextmanager
def new_database(before_commit: Callable[[], None] = lambda: None) -> Iterator[sqlite3.Connection]:
    """Connect to an empty `pages` table, which is deleted afterwards."""
    path = _path()
    try:
        db = sqlite3.connect(path)
    except sqlite3.OperationalError:
        raise LabError(f"Cannot create a database in {path.parent}: make it writable.") from None

    def watch(statement: str) -> None:
        if statement.lstrip().upper().startswith(("COMMIT", "END", "RELEASE")):
            before_commit()

    try:
        # Under Docker Desktop a worker cannot see our lock, and would take a journal for a crash's.
        db.execute("PRAGMA journal_mode = MEMORY")
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE pages (id INTEGER PRIMARY KEY, url TEXT UNIQUE)")
        db.set_trace_callback(watch)
        yield db
    finally:
        db.close()
        path.unlink(missing_ok=True)
