"""Point every Celery app at the lab's servers, whichever its settings name.

The settings stay as the user wrote them. The address is swapped as a connection is made.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

from celery import _state
from celery.app import backends
from celery.backends.redis import RedisBackend, SentinelBackend
from kombu import pools

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.servers.namespace import Namespace
from retrylab.servers.redis.databases import database_name
from retrylab.servers.sink import namespace_or_none

# What a connection to the user's server needs, and one to the lab's must not have.
_THEIR_SERVERS_OWN = ("ssl", "username", "credential_provider", "connection_class", "path")
_NEVER = 10**9  # seconds

_apps: dict[Namespace, WeakSet[Any]] = defaultdict(WeakSet)
_backends: dict[Namespace, WeakSet[Any]] = defaultdict(WeakSet)


def every_app() -> list[Any]:
    # From a copy, since another thread may be making one.
    return [app for reference in _state._apps.data.copy() if (app := reference()) is not None]


def scheme_of_broker(app: Any) -> str:
    """Return the scheme of the broker in the app's own settings, or "" if they name none."""
    return _first(app.conf.broker_write_url).partition(":")[0]


def _first(url: Any) -> str:
    """Return the first of a broker's failover URLs."""
    return str((url[0] if isinstance(url, list | tuple) else url) or "")


def connect_broker(original: Function, app: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
    namespace, first = _namespace_of(app), _first(url)
    if not namespace or (first.startswith("memory:") and not namespace.settings.broker):
        return original(app, url, *args, **kwargs)
    return connect_to_lab(namespace, first, lambda lab: original(app, lab, *args, **kwargs))


def connect_to_lab(namespace: Namespace, url: str, connect: Callable[[str], Any]) -> Any:
    """Return what `connect` makes of the lab's URL for `url`: a kombu connection to the lab."""
    scheme = url.partition(":")[0]
    named = namespace.server_for(scheme)
    if not (server := namespace.brokers.get(namespace.settings.broker, named)):
        if url:
            raise LabError(
                f"The lab's brokers are Redis and RabbitMQ, not {scheme}: use a redis:// or an"
                " amqp:// address."
            )
        server = named = namespace.databases
    connection = connect(server.url_for(url if server is named else "//the-broker"))
    connection.transport_cls = server.transport
    server.reset_login(connection)
    # Of the brokers that Redis can stand in for, only SQS puts a message back after a time.
    if server is not named and server.has_visibility_timeout and scheme != "sqs":
        options = {**connection.transport_options, "visibility_timeout": _NEVER}
        connection.transport_options = options
    return connection


def connect_backend(original: Function, app: Any) -> Any:
    if not (namespace := _namespace_of(app)):
        return original(app)
    kind, url = backends.by_url(app.backend_cls or app.conf.result_backend, app.loader)
    if issubclass(kind, SentinelBackend):  # the lab has no sentinels to ask
        backend = RedisBackend(app=app, url="redis://" + url.partition(";")[0].partition("://")[2])
    else:
        backend = original(app)
    _backends[namespace].add(backend)
    if isinstance(backend, RedisBackend) and not namespace.databases.owns(url or ""):
        backend.url = namespace.databases.url_of(database_name(backend.connparams))
        lab, given = urlsplit(backend.url), backend.connparams.items()
        backend.connparams = {k: v for k, v in given if not k.startswith(_THEIR_SERVERS_OWN)}
        backend.connparams.update(
            host=lab.hostname, port=lab.port, password=lab.password, db=int(lab.path[1:])
        )
    return backend


def _namespace_of(app: Any) -> Namespace | None:
    """Return the app's namespace. It keeps its first, whichever thread uses it later."""
    if "_retrylab_namespace" not in vars(app) and (namespace := namespace_or_none()):
        namespace.refuse_if_closed()
        app._retrylab_namespace = namespace
        _apps[namespace].add(app)
    kept: Namespace | None = vars(app).get("_retrylab_namespace")
    return kept


def backends_of(namespace: Namespace) -> list[Any]:
    return list(_backends[namespace])


def forget_declared_queues(namespace: Namespace) -> None:
    """Make kombu declare its queues again, after the lab has deleted them."""
    for app in _apps[namespace]:
        for connection in app._pool._resource.queue if app._pool else ():
            getattr(connection, "declared_entities", set()).clear()


def close_broker_connections(namespace: Namespace) -> list[Any]:
    """Close the pools that kombu would keep for the namespace's apps, and return those apps."""
    _backends.pop(namespace, None)
    apps = list(_apps.pop(namespace, ()))
    for app in apps:
        if app._pool is not None:
            address = app.connection_for_write()
            for group in (pools.producers, pools.connections):
                group[address].force_close_all()
                del group[address]
    return apps


def forget_closed_namespace(app: Any) -> None:
    """Let an app that outlived its namespace take the current one."""
    if (namespace := vars(app).get("_retrylab_namespace")) and namespace.closed:
        del app._retrylab_namespace
        app.amqp._producer_pool = app._backend_cache = None
        vars(app._local).pop("backend", None)
        vars(app).pop("control", None)


def discard_handle(original: Function, handle: Any, exiting: Function = sys.is_finalizing) -> None:
    """Let a handle unsubscribe only where that is safe. A Redis that is gone would stall it."""
    namespace = getattr(getattr(handle, "app", None), "_retrylab_namespace", None)
    is_gone = namespace and (namespace.closed or namespace.down or exiting())
    if not namespace or not (is_gone or _belongs_to_another_thread(handle)):
        original(handle)


def _belongs_to_another_thread(handle: Any) -> bool:
    # The collector runs in any thread, and only one may use a backend's subscription.
    return handle.backend is not getattr(handle.app._local, "backend", None)
