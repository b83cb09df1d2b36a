"""Watch Django's and SQLAlchemy's connections, from whenever the program imports them."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from retrylab.record import transactions
from retrylab.record.patching import Function, Patch, apply

_DJANGO = "django.db.backends.base.base"


def watch_databases(undo: ExitStack) -> None:
    """Watch each library that is imported, now or before `undo` closes. It imports neither."""
    undo.callback(transactions.forget_all)
    when_imported({_DJANGO: _watch_django, "sqlalchemy": _watch_sqlalchemy}, undo)


def when_imported(installers: Mapping[str, Callable[[ExitStack], None]], undo: ExitStack) -> None:
    """Call each installer once its module is imported: now, or at the next import after that."""
    watcher = _ImportWatcher(dict(installers), undo)
    watcher.find_spec()
    sys.meta_path.insert(0, watcher)
    undo.callback(watcher.remove)


class _ImportWatcher:
    """A finder that finds no module. Both libraries import more, such as a driver, to connect."""

    def __init__(self, installers: dict[str, Callable[[ExitStack], None]], undo: ExitStack) -> None:
        self._undo = undo
        self._waiting = installers

    def remove(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, *_: object, **__: object) -> None:
        for name in list(self._waiting):
            spec = getattr(sys.modules.get(name), "__spec__", None)
            is_loaded = spec and not getattr(spec, "_initializing", False)
            if is_loaded and (watch := self._waiting.pop(name, None)):
                watch(self._undo)


def _watch_django(undo: ExitStack) -> None:
    connection, why = f"{_DJANGO}:BaseDatabaseWrapper", "No signal reports a transaction's end"
    execute = "django.db.backends.utils:CursorWrapper._execute_with_wrappers"
    patches = [
        Patch(execute, _django_execute, "`execute_wrapper` covers one thread's connection"),
        Patch(f"{connection}.commit", _django_commit, why),
        Patch(f"{connection}.rollback", _django_rollback, why),
        Patch(f"{connection}.close", _django_rollback, why),
        Patch(f"{connection}.run_and_clear_commit_hooks", _django_commit_hooks, why),
    ]
    apply(patches, undo)


def _django_execute(original: Function, cursor: Any, sql: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(cursor, sql, *args, **kwargs)
    connection = cursor.db
    # A TestCase rolls back all that its test wrote, which is no part of the story.
    blocks = getattr(connection, "atomic_blocks", ())  # from Django 4.0
    if not any(getattr(block, "_from_testcase", False) for block in blocks):
        transactions.executed(connection, sql, cursor.rowcount, not connection.autocommit)
    return result


def _django_commit(original: Function, connection: Any) -> None:
    original(connection)  # if it fails, Django rolls back
    transactions.ended(connection, committed=True)
    if not connection.run_on_commit:
        transactions.forget(connection)


def _django_commit_hooks(original: Function, connection: Any) -> None:
    try:
        original(connection)
    finally:
        transactions.forget(connection)


def _django_rollback(original: Function, connection: Any) -> None:
    original(connection)
    _rolled_back(connection)


def _rolled_back(connection: Any) -> None:
    transactions.ended(connection, committed=False)
    transactions.forget(connection)


def _watch_sqlalchemy(undo: ExitStack) -> None:
    library = sys.modules["sqlalchemy"]
    listeners = {"after_cursor_execute": _sqlalchemy_executed, "rollback": _rolled_back}
    for name, listener in listeners.items():
        library.event.listen(library.engine.Engine, name, listener)
        undo.callback(library.event.remove, library.engine.Engine, name, listener)
    why = "The event `commit` comes before the commit, which may fail"
    apply([Patch("sqlalchemy.engine:Connection._commit_impl", _sqlalchemy_commit, why)], undo)


def _sqlalchemy_executed(connection: Any, cursor: Any, sql: str, *_: object) -> None:
    autocommits = getattr(connection, "_is_autocommit_isolation", bool)()
    transactions.executed(connection, sql, cursor.rowcount, not autocommits)


def _sqlalchemy_commit(original: Function, connection: Any, *args: Any, **kwargs: Any) -> None:
    try:
        original(connection, *args, **kwargs)
        transactions.ended(connection, committed=True)
    finally:
        _rolled_back(connection)  # after a commit, no write is left to undo
