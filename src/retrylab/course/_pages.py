"""The crawler's SQLite database, which the caller and the worker both open."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from retrylab.errors import LabError
from retrylab.lab.sink import current_lease
from retrylab.record.recorder import current_recorder


def _path() -> Path:
    # In the notebook's folder, the only one that a container shares, and one for each lease.
    return Path(f".pages-{current_lease().id}{current_recorder().scope}.sqlite").absolute()


def url_of(page_id: int) -> str | None:
    """Look a page up, on a connection of its own."""
    with contextlib.closing(sqlite3.connect(f"{_path().as_uri()}?mode=ro", uri=True)) as db:
        row = db.execute("SELECT url FROM pages WHERE id = ?", [page_id]).fetchone()
    return row[0] if row else None


@contextlib.contextmanager
def new_database(before_commit: Callable[[], None] = lambda: None) -> Iterator[sqlite3.Connection]:
    """Connect to an empty `pages` table, which is deleted afterwards."""
    path = _path()
    try:
        db = sqlite3.connect(path)
    except sqlite3.OperationalError:
        raise LabError(f"Cannot create a database in {path.parent}: make it writable.") from None

    def watch(statement: str) -> None:
        if statement.lstrip().upper().startswith(("COMMIT", "END")):
            before_commit()

    try:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE pages (id INTEGER PRIMARY KEY, url TEXT UNIQUE)")
        db.set_trace_callback(watch)
        yield db
    finally:
        db.close()
        path.unlink(missing_ok=True)
