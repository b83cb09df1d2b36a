"""Under Django, the worker uses the database that the caller does, or refuses to run."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from retrylab.errors import LabError
from retrylab.record.patching import Function, Patch, apply
from retrylab.servers.django_results import ALIAS_PREFIX
from retrylab.testing.instances import instances_of
from retrylab.testing.lab import lab_or_none

_VARIABLE = "DJANGO_SETTINGS_MODULE"

IN_A_TRANSACTION = (
    "This test runs inside a transaction, so a worker could not see its rows, and nothing that"
    " waits for a commit would be sent: use `@pytest.mark.django_db(transaction=True)`, or"
    " `TransactionTestCase`."
)
IN_MEMORY = (
    "The database {!r} is SQLite in memory, which a prefork worker's processes cannot see: give"
    " the test database a file, with `'TEST': {{'NAME': 'test.sqlite3'}}` in its settings."
)
TOO_EARLY = (
    "The prefork worker started before this test's database was ready, and cannot use it: enter"
    " `real_worker` inside the test, or in a fixture that asks for `transactional_db`."
)
BARRED = (
    "This test may not use the database {!r}, so neither may its tasks: use"
    " `@pytest.mark.django_db(transaction=True)` or `TransactionTestCase`, with `databases` if"
    " you have several."
)


def _connections() -> list[Any]:
    """Return this thread's connections. There are none without Django and its settings."""
    conf = sys.modules.get("django.conf")
    if not (conf and conf.settings.configured and "django.db" in sys.modules):
        return []
    return list(sys.modules["django.db"].connections.all())


def _is_barred(connection: Any) -> bool:
    """Say whether `SimpleTestCase`, or pytest-django without its mark, forbids this database."""
    blocker = getattr(connection.ensure_connection, "__module__", "")
    return type(connection.connect).__name__ == "_DatabaseFailure" or blocker.startswith(
        "pytest_django"
    )


def guard(pool: str, undo: ExitStack) -> Callable[[], None]:
    """Check now, and return the check for each message: a test may begin after its fixtures."""
    connections = _connections()

    def in_use() -> dict[str, str]:
        return {c.alias: str(c.settings_dict["NAME"]) for c in connections if not _is_barred(c)}

    at_start = in_use()
    caller = threading.current_thread()

    def check() -> None:
        if threading.current_thread() is not caller:
            return
        for connection in connections:
            if any(getattr(block, "_from_testcase", False) for block in connection.atomic_blocks):
                raise LabError(IN_A_TRANSACTION)
            in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
            if pool == "prefork" and in_memory and not _is_barred(connection):
                raise LabError(IN_MEMORY.format(connection.alias))
        if pool == "prefork" and not in_use().items() <= at_start.items():
            raise LabError(TOO_EARLY)

    def connect(original: Function, connection: Any) -> Any:
        is_the_labs = connection.alias.startswith(ALIAS_PREFIX)
        if not (is_the_labs or connection.alias in in_use() or lab_or_none()):
            raise LabError(BARRED.format(connection.alias))
        return original(connection)

    check()
    if connections:
        target = "django.db.backends.base.base:BaseDatabaseWrapper.connect"
        apply([Patch(target, connect, "A test is barred from a database only in its thread")], undo)
    return check


def is_in_use() -> bool:
    """Say whether this thread has a transaction or a cursor open, which a fork would end."""
    connected = [each for each in _connections() if each.connection is not None]
    cursor = connected and sys.modules["django.db.backends.utils"].CursorWrapper
    return any(each.in_atomic_block for each in connected) or bool(cursor and instances_of(cursor))


def close_connections() -> None:
    """Close the connections before a fork, since the copy would close them for the caller too."""
    # Inside an event loop, Django refuses to close any, and hides those that the copy would get.
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        _close_connections()
    finally:
        asyncio._set_running_loop(loop)


def _close_connections() -> None:
    for connection in _connections():
        if connection.in_atomic_block:
            raise LabError(
                "A prefork worker cannot start inside `transaction.atomic()`, nor start again there"
                " to see a new patch: patch, and enter `real_worker`, outside it."
            )
        if not _is_barred(connection):
            connection.close()
            if connection.settings_dict["OPTIONS"].get("pool"):
                connection.close_pool()


def settings_for_another_process() -> dict[str, Any] | None:
    """Return all of Django's settings as they are now, a test's overrides included."""
    conf = sys.modules.get("django.conf")
    if not (conf and conf.settings.configured):
        return None
    names = (name for name in dir(conf.settings) if name.isupper())
    settings = {name: getattr(conf.settings._wrapped, name) for name in names}
    settings["SETTINGS_MODULE"] = settings.get("SETTINGS_MODULE") or os.environ.get(_VARIABLE)
    none = {"ENGINE": "django.db.backends.dummy"}
    databases = {c.alias: none if _is_barred(c) else c.settings_dict for c in _connections()}
    return settings | {"DATABASES": databases or settings["DATABASES"]}
