"""Send Celery's SQLAlchemy backend to the lab's PostgreSQL, if its URL names any PostgreSQL."""

import functools
import inspect
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from retrylab.record.patching import Function, Patch, apply, wrapped
from retrylab.servers.namespace import Namespace
from retrylab.servers.postgres.cluster import login
from retrylab.servers.postgres.databases import ON_POSTGRES, create_schemas, schema_for
from retrylab.servers.sink import namespace_or_none

MODULE = "celery.backends.database"

_copies: WeakKeyDictionary[Namespace, WeakKeyDictionary[Any, Any]] = WeakKeyDictionary()


def redirect_new(backend: Any, namespace: Namespace) -> None:
    """Redirect a backend that is being made, for good: a handle may outlive the patches."""
    session = functools.partial(_session, namespace)
    backend.ResultSession = functools.partial(wrapped(_unpatched(backend), session), backend)
    setattr(backend, ON_POSTGRES, lambda: _is_postgres(backend))
    if _is_postgres(backend):  # now, while a worker that lacks it can still be started again
        namespace.postgres.url()


def redirect_existing(undo: ExitStack) -> None:
    why = "A task or a handle may have a backend that is older than the lab"
    apply([Patch(f"{MODULE}:DatabaseBackend.ResultSession", _session_of_a_copy, why)], undo)


def _unpatched(backend: Any) -> Function:
    return inspect.unwrap(type(backend).ResultSession)  # type: ignore[no-any-return]


def _session_of_a_copy(original: Function, backend: Any, *args: Any, **kwargs: Any) -> Any:
    is_redirected = "ResultSession" in vars(backend)  # and a subclass has called `super()`
    if is_redirected or not ((namespace := namespace_or_none()) and _is_postgres(backend)):
        return original(backend, *args, **kwargs)
    copies = _copies.setdefault(namespace, WeakKeyDictionary())
    if backend not in copies:
        copies[backend] = object.__new__(type(backend))
        vars(copies[backend]).update(vars(backend))
    return _session(namespace, original, copies[backend])


def _is_postgres(backend: Any) -> bool:
    return str(backend.url or backend.app.conf.database_url).startswith("postgresql")


def _session(namespace: Namespace, original: Function, backend: Any, *a: Any, **kw: Any) -> Any:
    if not _is_postgres(backend):
        return original(backend, *a, **kw)
    if getattr(backend.engine_options.get("creator"), "func", None) is not _connect:
        # With a creator, SQLAlchemy connects by neither the URL nor `connect_args`.
        options = {name: value for name, value in backend.engine_options.items() if name != "pool"}
        creator = functools.partial(_connect, namespace, backend)
        backend.engine_options = options | {"creator": creator}
        backend.session_manager = _unused_session_manager(backend)
    takes_a_manager = "session_manager" in inspect.signature(original).parameters
    return original(backend, backend.session_manager) if takes_a_manager else original(backend)


def _unused_session_manager(backend: Any) -> Any:
    """Return one like the backend's, which in older releases every backend shares."""
    from celery.backends.database import DatabaseBackend

    [shared] = inspect.unwrap(DatabaseBackend.ResultSession).__defaults__
    theirs = getattr(backend, "session_manager", shared)
    manager = type(theirs)()
    vars(manager).update(vars(theirs), _engines={}, _sessions={}, prepared=False)
    return manager


def _connect(namespace: Namespace, backend: Any, *_: object) -> Any:
    from sqlalchemy.engine import make_url

    server = namespace.postgres
    theirs = make_url(backend.url)
    schema = schema_for(theirs.host, theirs.port, theirs.database)
    dialect: Any = theirs.get_dialect()
    driver = (getattr(dialect, "import_dbapi", None) or dialect.dbapi)()  # renamed in 2.0
    parameters = login(server.last_url if namespace.closed else server.url())
    if dialect.driver == "pg8000":  # the one that is not built on libpq
        parameters = {name: parameters[name] for name in ("host", "port", "user", "password")}
        parameters["database"] = "postgres"
    connection = driver.connect(**parameters)
    cursor = connection.cursor()
    tables = (backend.task_cls.__table__, backend.taskset_cls.__table__)
    create_schemas(cursor, schema, *(table.schema for table in tables if table.schema))
    cursor.execute(f"SET search_path = {schema}")
    connection.commit()
    return connection
