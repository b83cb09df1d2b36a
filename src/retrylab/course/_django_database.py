"""The Django project's SQLite database: one for each notebook, and for each situation of a grader.

They are in the notebook's folder, the only one that a container shares. Django is imported late,
so that listing the lessons does not load it.
"""

import atexit
import contextlib
import functools
import threading
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from retrylab.course._shared_sqlite import Connection
from retrylab.errors import LabError
from retrylab.record.patching import Function, around
from retrylab.record.recorder import current_recorder
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev

FOLDER = ".django-databases"

# A caller holds a lock beside its database. If it is killed, the lock is free, and says so.
_locks: dict[Namespace, BaseFileLock] = {}
_one_at_a_time = threading.Lock()


@functools.cache
def use_the_labs_database() -> None:
    """Point Django at the current namespace's database.

    The file is swapped as each connection is made, since threads share the project's settings.
    """
    from django.db.backends.sqlite3.base import DatabaseWrapper

    around(DatabaseWrapper, "get_connection_params", _with_the_labs_file)
    atexit.register(_delete_ours)


def empty_database() -> None:
    """Start again with every migration applied, and no rows."""
    from django.db import connections

    if current_recorder().strand == ev.WORKER:
        return  # the worker is importing a cell, which the notebook runs too
    connections.close_all()
    with _one_at_a_time:
        try:
            _folder().mkdir(exist_ok=True)
            (_folder() / ".gitignore").write_text("*\n")
            with _folder_lock():
                _claim(current_namespace())
                _delete_abandoned()
            _file().unlink(missing_ok=True)
            _file().touch()
        except OSError as error:
            raise LabError(
                f"Cannot create a database in {_file().parent} ({error.strerror}):"
                " make the notebook's folder writable."
            ) from None
        _file().write_bytes(_migrated())


@functools.cache
def _folder() -> Path:
    """The folder of databases, fixed at first use since a cell may change directory."""
    return Path(FOLDER).absolute()


def _file() -> Path:
    return _folder() / f"{current_namespace().id}.sqlite3"


def _with_the_labs_file(original: Function, connection: Any) -> Any:
    if not _file().exists():
        raise LabError("There is no database yet: run `empty_database()` in a plain cell.")
    return original(connection) | {"database": _file(), "factory": Connection}


@functools.cache
def _migrated() -> bytes:
    """The contents of a migrated, empty database. Migrating is slow, so it is done once."""
    from django.core.management import call_command
    from django.db import connections

    call_command("migrate", verbosity=0)
    connections.close_all()
    return _file().read_bytes()


def _folder_lock() -> BaseFileLock:
    """The lock that is held while databases are claimed or deleted."""
    # Without it, a kernel could take another's lock, made and not yet held, for an abandoned one.
    return FileLock(_folder() / ".lock")


def _claim(namespace: Namespace) -> None:
    if namespace not in _locks:
        lock = FileLock(_file().with_suffix(".lock"), thread_local=False)
        lock.acquire()
        _locks[namespace] = lock


def _delete_abandoned() -> None:
    """Delete the databases of our finished situations, and of any kernel that was killed."""
    for namespace in [namespace for namespace in _locks if namespace.closed]:
        _locks.pop(namespace).release()
    for name in {path.stem for path in _folder().glob("[!.]*")}:
        lock = _folder() / f"{name}.lock"
        with contextlib.suppress(Timeout), FileLock(lock, timeout=0):
            lock.with_suffix(".sqlite3").unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _delete_ours() -> None:
    if _locks and _folder().is_dir():
        with _folder_lock():
            while _locks:
                _locks.popitem()[1].release()
            _delete_abandoned()
