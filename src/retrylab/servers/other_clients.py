"""Send any redis-py client to the lab, if it dials a server that Celery's settings name.

Libraries take their address from those settings: celery-singleton keeps its locks there.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import redis
import redis.asyncio
from celery.utils.collections import force_mapping
from kombu.utils.functional import maybe_list

from retrylab.record.patching import Function
from retrylab.servers.addresses import REDIS_SCHEMES, database_name, database_name_of, every_app
from retrylab.servers.namespace import DEFAULT_DATABASE, Namespace
from retrylab.servers.sink import namespace_or_none

_ADDRESS = ("host", "port", "path", "db")
_LOGIN = ("db", "username", "password", "credential_provider", "retrylab_database")
_SETTINGS = ("broker_url", "broker_read_url", "broker_write_url", "result_backend")

# Once named, always: a library may hold on to an address after its app has gone.
_named_servers = {DEFAULT_DATABASE.rpartition("/")[0]}
# For a project: each connection that was looked at, with what the lab changed in it.
_dialled: dict[Namespace, WeakKeyDictionary[Any, dict[str, Any]]] = defaultdict(WeakKeyDictionary)


def connect(original: Function, connection: Any) -> Any:
    if not (lab := _lab_address(connection)):
        return original(connection)
    return redis.Connection(**lab)._connect()  # type: ignore[no-untyped-call]


def redial(original: Function, connection: Any, *args: Any, **kwargs: Any) -> Any:
    if connection._sock and _is_open_to_their_server(connection):
        connection.disconnect()
    return original(connection, *args, **kwargs)


async def redial_async(original: Function, connection: Any, *args: Any, **kwargs: Any) -> Any:
    if connection.is_connected and _is_open_to_their_server(connection):
        await connection.disconnect()
    return await original(connection, *args, **kwargs)


def _is_open_to_their_server(connection: Any) -> bool:
    """A project's client may have connected before `real_worker` began."""
    namespace = namespace_or_none()
    if not (namespace and namespace.for_project) or connection in _dialled[namespace]:
        return False
    if not namespace.closed:
        _dialled[namespace][connection] = {}
    return bool(_named_database(connection, namespace))


def give_back(namespace: Namespace) -> None:
    """Let each client that was sent to the lab dial its own server again."""
    for connection, before in list(_dialled.pop(namespace, {}).items()):
        for name, value in before.items():
            setattr(connection, name, value)
        if before and not isinstance(connection, redis.asyncio.connection.AbstractConnection):
            connection.disconnect()
        elif before:
            with contextlib.suppress(RuntimeError):  # its event loop has ended
                connection._close()


async def connect_async(original: Function, connection: Any) -> None:
    if not (lab := _lab_address(connection)):
        await original(connection)
        return
    plain: Any = redis.asyncio.Connection(**lab)
    await plain._connect()
    connection._reader, connection._writer = plain._reader, plain._writer
    plain._reader = plain._writer = None


def _lab_address(connection: Any) -> dict[str, Any] | None:
    """Where to dial instead, if anywhere. The connection is given what it needs to log in there."""
    if not (
        (namespace := namespace_or_none()) and (name := _named_database(connection, namespace))
    ):
        return None
    namespace.refuse_if_outlived()
    lab = urlsplit(namespace.url)
    if namespace.for_project and not _dialled[namespace].get(connection):
        _dialled[namespace][connection] = {part: getattr(connection, part, None) for part in _LOGIN}
    connection.retrylab_database = name
    connection.db = int(namespace.database_url(name).rpartition("/")[2])
    connection.username, connection.password = None, lab.password
    connection.credential_provider = None
    return {
        "host": lab.hostname,
        "port": lab.port,
        "password": lab.password,
        "socket_timeout": connection.socket_timeout,
    }


def _named_database(connection: Any, namespace: Namespace) -> str | None:
    """The database that it means to reach, if the lab stands in for that one."""
    if name := getattr(connection, "retrylab_database", None):
        return str(name)
    lab = urlsplit(namespace.url)
    name = database_name_of({part: getattr(connection, part, None) for part in _ADDRESS})
    if (getattr(connection, "port", None), connection.password) == (lab.port, lab.password):
        # A notebook's `redis_client`, under `real_worker`, needs a database whose keys will age.
        elsewhere = (
            namespace.for_project and connection.db and str(connection.db) not in namespace.lent()
        )
        return name if elsewhere else None
    _named_servers.update(database_name(url).rpartition("/")[0] for url in _named_urls())
    return name if name.rpartition("/")[0] in _named_servers else None


def _named_urls() -> Iterator[str]:
    values = [os.environ.get(f"CELERY_{name.upper()}") for name in _SETTINGS]
    for app in every_app():
        values += map(app.conf.get, _SETTINGS) if app.configured else _pending_settings(app)
    for url in (url for value in values for url in maybe_list(value) or ()):
        if isinstance(url, str) and "://" in url:
            scheme, _, rest = url.partition("://")
            if scheme.rpartition("+")[2].startswith(REDIS_SCHEMES):  # or "module:Class+redis"
                yield f"{scheme.rpartition('+')[2]}://{rest}"


def _pending_settings(app: Any) -> list[Any]:
    """Asking the app itself would fix its settings before the cell has finished making them."""
    values = [app._preconf.get(name) for name in _SETTINGS]
    source, app._config_source = app._config_source, None  # importing it may dial Redis again
    try:
        found = (
            app.loader._smart_import(source, app.loader.import_from_cwd)
            if isinstance(source, str)
            else source
        )
        settings = force_mapping(found or {})
        for name in _SETTINGS:
            spellings = {name, f"celery_{name}", f"{app.namespace}_{name}".lower()}
            values += [settings.get(key) for each in spellings for key in (each, each.upper())]
    except Exception:  # Celery will report it, when it comes to read them
        pass
    finally:
        app._config_source = source
    return values
