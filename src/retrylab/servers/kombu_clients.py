"""Send every kombu connection to the lab, unless `keep` names its server.

One to Redis needs nothing here, since redis-py makes it.
"""

import contextlib
import errno
import functools
import os
from typing import Any
from urllib.parse import quote, urlsplit

from amqp import spec
from kombu.connection import Connection

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.servers import redirection
from retrylab.servers.addresses import host_name, is_kept, is_lab_server, lab_servers
from retrylab.servers.apps import connect_to_lab
from retrylab.servers.namespace import Namespace
from retrylab.servers.rabbitmq.virtual_hosts import CUT_OFF
from retrylab.servers.sink import namespace_or_none

_LEFT_ALONE = ("redis", "memory", "filesystem")
_CLOSING = {
    spec.Channel.Close,
    spec.Channel.CloseOk,
    spec.Connection.Close,
    spec.Connection.CloseOk,
}


def use(original: Function, connection: Any) -> Any:
    _review(connection, namespace_or_none())
    return original(connection)


def publish(original: Function, producer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Move a producer with its connection, since it would keep the channel that it first used."""
    namespace, connection = namespace_or_none(), producer.__connection__
    if connection and redirection.needs_review(producer, namespace):
        redirection.restore(producer)
        _review(connection, namespace)
        if namespace and redirection.is_redirected(connection):
            _take_new_channel(producer)
            redirection.remember(producer, namespace, _take_new_channel)
    return original(producer, *args, **kwargs)


def _take_new_channel(producer: Any) -> None:
    if producer._channel is not None:  # or it is in a pool, which will give it one
        producer.revive(producer.__connection__)


def _review(connection: Any, namespace: Namespace | None) -> None:
    if redirection.needs_review(connection, namespace):
        redirection.restore(connection)
        if namespace and (url := _url_to_replace(connection, namespace)):
            _redirect(connection, namespace, url)


def _url_to_replace(connection: Any, namespace: Namespace) -> str | None:
    transport = connection.get_transport_cls()
    if transport.driver_type in _LEFT_ALONE:
        return None
    host, port = connection.hostname or "", connection.port or transport.default_port
    if "://" in host:  # some transports parse the URL themselves
        host = urlsplit(host).hostname or ""
    if is_lab_server(host, port, connection.password):
        return None
    if is_kept(namespace.settings.keep, host, port):
        return None
    virtual_host = quote(connection.virtual_host or "/", safe="")
    host = f"[{host}]" if ":" in host else host
    return f"{transport.driver_type}://{host}:{port or ''}/{virtual_host}"


def _redirect(connection: Any, namespace: Namespace, url: str) -> None:
    """Give it the transport of a connection to the lab. Its own address stays, for its clones."""
    unchanged = object.__new__(type(connection))
    vars(unchanged).update(vars(connection))

    def create_transport() -> Any:
        namespace.refuse_if_closed()
        return connect_to_lab(namespace, url, Connection).transport

    changes = dict.fromkeys(["_transport", "_connection", "_default_channel"]) | {
        "declared_entities": set(),
        "create_transport": create_transport,
        "_info": unchanged._info,
    }
    own = {name: value for name, value in vars(connection).items() if name in changes}
    vars(connection).update(changes)
    redirection.remember(connection, namespace, functools.partial(_change_back, [*changes], own))


def _change_back(changed: list[str], own: dict[str, Any], connection: Any) -> None:
    with contextlib.suppress(Exception):  # the lab's server may have gone
        connection._do_close_self()
    for name in changed:
        vars(connection).pop(name, None)
    vars(connection).update(own)


def dial(original: Function, connection: Any, *args: Any, **kwargs: Any) -> Any:
    """Refuse a new connection to a RabbitMQ that an outage has cut the namespace off from."""
    namespace = namespace_or_none()
    is_new = namespace and not connection.connected and namespace.id in connection.virtual_host
    if namespace and is_new and namespace.redis.exists(namespace.key(CUT_OFF)):
        raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
    return original(connection, *args, **kwargs)


def refuse_open_channel(original: Function, channel: Any, method: Any, *a: Any, **kw: Any) -> Any:
    """Refuse an AMQP channel that is open to the user's server, since it cannot be moved."""
    namespace = namespace_or_none()
    if namespace and channel.connection and method not in _CLOSING:
        server = urlsplit(f"//{channel.connection.host}")
        host, port = host_name(server.hostname), server.port or 5672
        is_the_labs = any(each[:2] == (host, port) for each in list(lab_servers))
        if not (is_the_labs or is_kept(namespace.settings.keep, host, port)):
            raise LabError(
                f"This channel is open to your own broker, {host}:{port}: inside the lab, take a"
                " new channel from a `kombu.Connection`, or name that server in `keep`."
            )
    return original(channel, method, *a, **kw)
