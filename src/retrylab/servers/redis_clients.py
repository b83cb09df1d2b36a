"""Send every redis-py connection to the lab, unless `keep` names its server."""

import contextlib
import functools
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.servers import redirection
from retrylab.servers.addresses import is_kept, is_lab_server
from retrylab.servers.namespace import Namespace
from retrylab.servers.redis.databases import database_name
from retrylab.servers.sink import namespace_or_none

_ADDRESS = ("host", "port", "path", "db")
_STAGE = "_retrylab_stage"
_LOGIN = ("db", "username", "password", "credential_provider")


def connect(original: Function, connection: Any) -> Any:
    if not (address := _destination(connection)):
        return original(connection)
    return redis.Connection(**address)._connect()  # type: ignore[no-untyped-call]


async def connect_async(original: Function, connection: Any) -> None:
    if not (address := _destination(connection)):
        await original(connection)
        return
    plain: Any = redis.asyncio.Connection(**address)
    await plain._connect()
    connection._reader, connection._writer = plain._reader, plain._writer
    plain._reader = plain._writer = None


def send(original: Function, connection: Any, command: Any, *args: Any, **kwargs: Any) -> Any:
    _refuse_flushall(connection, command)
    if connection._sock and (_must_reconnect(connection) or _was_left_behind(connection, command)):
        connection.disconnect()
    return original(connection, command, *args, **kwargs)


async def send_async(original: Function, connection: Any, command: Any, *a: Any, **kw: Any) -> Any:
    _refuse_flushall(connection, command)
    if connection.is_connected and _must_reconnect(connection):
        await connection.disconnect()
    return await original(connection, command, *a, **kw)


def _refuse_flushall(connection: Any, packed: Any) -> None:
    """Explain why the lab's Redis has no FLUSHALL, which it would only call an unknown command."""
    if isinstance(packed, list) and packed and packed[0][4:18] == b"$8\r\nFLUSHALL\r\n":
        address = (getattr(connection, part, None) for part in ("host", "port", "password"))
        if redirection.is_redirected(connection) or is_lab_server(*address):
            raise LabError("FLUSHALL would delete the lab's own records too: use `flushdb()`.")


def discover_master(original: Function, sentinel: Any, *args: Any, **kwargs: Any) -> Any:
    """Answer with the first sentinel's own address, since the lab has no sentinel to ask."""
    return _redirected_sentinel(sentinel) or original(sentinel, *args, **kwargs)


async def discover_master_async(original: Function, sentinel: Any, *a: Any, **kw: Any) -> Any:
    return _redirected_sentinel(sentinel) or await original(sentinel, *a, **kw)


def _redirected_sentinel(sentinel: Any) -> tuple[str, int] | None:
    address = sentinel.sentinels[0].connection_pool.connection_kwargs
    server = address["host"], address["port"]
    namespace = namespace_or_none()
    return server if namespace and not is_kept(namespace.settings.keep, *server) else None


def _must_reconnect(connection: Any) -> bool:
    """Say whether it was opened before the lab began, or before `keep` changed."""
    namespace = namespace_or_none()
    return redirection.needs_review(connection, namespace) and (
        redirection.is_redirected(connection) or bool(_database_for(connection, namespace))
    )


def _destination(connection: Any) -> dict[str, Any] | None:
    """Return the address to dial, if that is not the connection's own."""
    address, url = _redirect(connection), _moved_to(connection)
    vars(connection)[_STAGE] = "dialled" if connection.db and not url else ""
    return _address(url, connection) if url else address


def _moved_to(connection: Any) -> str | None:
    """Return the URL of the namespace's own Redis, if an outage has moved its database there."""
    if not ((namespace := namespace_or_none()) and connection.db):
        return None
    lab, port = urlsplit(namespace.url), getattr(connection, "port", None)
    is_for_the_lab = redirection.is_redirected(connection) or port == (lab.port or 6379)
    is_logged_in = is_for_the_lab and connection.password == lab.password
    return namespace.databases.moved_to(connection.db) if is_logged_in else None


def _was_left_behind(connection: Any, packed: Any) -> bool:
    """Say whether its database moved as it connected, too early for the move to find it."""
    stage = vars(connection).get(_STAGE)
    if stage == "dialled" and isinstance(packed, list) and packed and b"SELECT" in bytes(packed[0]):
        vars(connection)[_STAGE] = "selected"
    elif stage == "selected":
        vars(connection)[_STAGE] = ""
        return bool(_moved_to(connection))
    return False


def _address(url: str, connection: Any) -> dict[str, Any]:
    parts = urlsplit(url)
    address = {"host": parts.hostname, "port": parts.port or 6379, "password": parts.password}
    return address | {"socket_timeout": connection.socket_timeout}


def _redirect(connection: Any) -> dict[str, Any] | None:
    """Give a connection the lab's login and return the lab's address, if it should go there."""
    redirection.restore(connection)
    namespace = namespace_or_none()
    redirection.needs_review(connection, namespace)
    if not (namespace and (name := _database_for(connection, namespace))):
        return None
    namespace.refuse_if_closed()
    lab = urlsplit(namespace.databases.url_of(name))
    login = {part: getattr(connection, part, None) for part in _LOGIN}
    redirection.remember(connection, namespace, functools.partial(_log_out, login))
    connection.db, connection.password = int(lab.path[1:]), lab.password
    connection.username = connection.credential_provider = None
    return _address(namespace.url, connection)


def _log_out(login: dict[str, Any], connection: Any) -> None:
    for name, value in login.items():
        setattr(connection, name, value)
    if isinstance(connection, redis.asyncio.connection.AbstractConnection):
        with contextlib.suppress(RuntimeError):  # its event loop has ended
            connection._close()  # type: ignore[no-untyped-call]
    elif connection._sock:
        connection.disconnect()


def _database_for(connection: Any, namespace: Namespace | None) -> str | None:
    """Return the name of the database that it means to reach, if the lab stands in for that."""
    if not namespace:
        return None
    address = {part: getattr(connection, part, None) for part in _ADDRESS}
    host, port, path, number = address.values()
    keep = namespace.settings.keep
    if is_lab_server(host, port, connection.password):
        # A notebook's `redis_client`, under `real_worker`, needs a database whose keys will age.
        if namespace.settings.runs_cells or not number:
            return None
        return None if str(number) in namespace.databases.numbers() else database_name(address)
    return None if (path in keep if path else is_kept(keep, host, port)) else database_name(address)
