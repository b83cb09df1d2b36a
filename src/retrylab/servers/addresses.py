"""Point every Celery app at the lab's Redis or RabbitMQ, whichever server its settings name.

The settings stay as the learner wrote them. The address is swapped as a connection is made.
"""

import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from celery import _state
from celery.app import backends
from celery.backends.redis import RedisBackend, SentinelBackend
from kombu import pools

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.servers.namespace import DEFAULT_DATABASE, Namespace
from retrylab.servers.rabbitmq.supply import supply
from retrylab.servers.sink import namespace_or_none

REDIS_SCHEMES = ("redis", "sentinel", "socket")
AMQP_SCHEMES = ("amqp", "pyamqp", "librabbitmq")
# What a connection to the learner's server needs, and one to the lab's must not have.
_THEIR_SERVERS_OWN = ("ssl", "username", "credential_provider", "connection_class", "path")
_NEVER = 10**9  # seconds

_backends: dict[Namespace, WeakSet[Any]] = defaultdict(WeakSet)
_apps: dict[Namespace, WeakSet[Any]] = defaultdict(WeakSet)


def every_app() -> list[Any]:
    """From a copy, since another thread may be making one."""
    return [app for reference in _state._apps.data.copy() if (app := reference()) is not None]


def server_name(host: str | None, port: int | str | None) -> str:
    return f"{'localhost' if host in (None, '', '127.0.0.1', '::1') else host}:{port or 6379}"


def database_name(url: str) -> str:
    """One name for each database, however its address is spelled."""
    parts = urlsplit(url.partition(";")[0])
    if "socket" in parts.scheme:
        return f"{parts.path}/{parts.query.partition('virtual_host=')[2].partition('&')[0] or 0}"
    return f"{server_name(parts.hostname, parts.port)}/{parts.path.strip('/') or 0}"


def database_name_of(parameters: Mapping[str, Any]) -> str:
    """The same name, from the arguments of a redis-py connection."""
    server = parameters.get("path") or server_name(parameters.get("host"), parameters.get("port"))
    return f"{server}/{parameters.get('db') or 0}"


def connect_broker(original: Function, app: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(url, list | tuple):  # failover addresses of one broker
        url = url[0]
    namespace = _namespace_of(app)
    scheme = str(url or "").partition(":")[0]
    if not namespace or (scheme == "memory" and not namespace.for_project):
        return original(app, url, *args, **kwargs)
    if namespace.on_rabbitmq or (scheme.startswith(AMQP_SCHEMES) and not namespace.for_project):
        return _connect_rabbitmq(original, app, str(url or ""), namespace, *args, **kwargs)
    stands_in = namespace.for_project and not scheme.startswith(REDIS_SCHEMES)
    if stands_in:
        url = "redis://the-broker"
    elif url and not scheme.startswith(REDIS_SCHEMES):
        raise LabError(
            f"The lab's brokers are Redis and RabbitMQ, not {scheme}: use a redis:// or an amqp://"
            " address."
        )
    if not (url and _is_the_labs(url, namespace)):
        url = namespace.database_url(database_name(url) if url else DEFAULT_DATABASE)
    connection = original(app, url, *args, **kwargs)
    connection.ssl, connection.userid, connection.credential_provider = False, None, None
    connection.transport_cls = "redis"
    if stands_in and not scheme.startswith("sqs"):  # the others put nothing back after a time
        connection.transport_options = {
            **connection.transport_options,
            "visibility_timeout": _NEVER,
        }
    return connection


def _connect_rabbitmq(
    original: Function, app: Any, url: str, namespace: Namespace, *args: Any, **kwargs: Any
) -> Any:
    parts = urlsplit(url.partition(";")[0])
    if not parts.path.startswith(f"/{namespace.id}-"):  # or it is the lab's own, passed on
        virtual_host = unquote(parts.path[1:]) or app.conf.broker_vhost or "/"
        name = f"{server_name(parts.hostname, parts.port or 5672)} {virtual_host}"
        if not namespace.virtual_host_url(name):
            supply(namespace)
        url = namespace.virtual_host_url(name) or ""
    connection = original(app, url, *args, **kwargs)
    connection.ssl, connection.login_method, connection.transport_cls = False, None, "pyamqp"
    return connection


def scheme_of_broker(app: Any) -> str:
    """As its settings have it."""
    url = app.conf.broker_write_url
    return str((url[0] if isinstance(url, list | tuple) else url) or "amqp").partition(":")[0]


def forget_declared_queues(namespace: Namespace) -> None:
    """kombu declares a queue once for each connection, and the lab has deleted them."""
    for app in _apps[namespace]:
        for connection in app._pool._resource.queue if app._pool else ():
            getattr(connection, "declared_entities", set()).clear()


def connect_backend(original: Function, app: Any) -> Any:
    kind, url = backends.by_url(app.backend_cls or app.conf.result_backend, app.loader)
    namespace = _namespace_of(app)
    if not (namespace and issubclass(kind, RedisBackend)) or (url and _is_the_labs(url, namespace)):
        return original(app)
    if issubclass(kind, SentinelBackend):  # the lab has no sentinels to ask
        backend = RedisBackend(app=app, url="redis://" + url.partition(";")[0].partition("://")[2])
    else:
        backend = original(app)
    if namespace.for_project:
        _backends[namespace].add(backend)
    backend.url = namespace.database_url(database_name_of(backend.connparams))
    lab = urlsplit(backend.url)
    backend.connparams = {
        name: value
        for name, value in backend.connparams.items()
        if not name.startswith(_THEIR_SERVERS_OWN)
    } | {"host": lab.hostname, "port": lab.port, "password": lab.password, "db": int(lab.path[1:])}
    return backend


def _is_the_labs(url: str, namespace: Namespace) -> bool:
    """As when a backend's own address is passed on."""
    return url.startswith(f"{namespace.url}/") and url.rpartition("/")[2] in namespace.lent()


def _namespace_of(app: Any) -> Namespace | None:
    """An app keeps its first namespace, whichever thread uses it later."""
    if "_retrylab_namespace" not in vars(app) and (namespace := namespace_or_none()):
        namespace.refuse_if_outlived()
        app._retrylab_namespace = namespace
        _apps[namespace].add(app)
    kept: Namespace | None = vars(app).get("_retrylab_namespace")
    return kept


def drop_broker_connections(namespace: Namespace) -> list[Any]:
    """kombu would keep them for as long as this process lives. Return the namespace's apps."""
    apps = list(_apps.pop(namespace, ()))
    for app in apps:
        if app._pool is not None:
            address = app.connection_for_write()
            for group in (pools.producers, pools.connections):
                group[address].force_close_all()
                del group[address]
            if not namespace.for_project:
                app.close()
    return apps


def drop_subscriptions(namespace: Namespace) -> None:
    """A handle unsubscribes as it goes, perhaps after our patches and the lab's Redis have gone."""
    for backend in list(_backends.pop(namespace, ())):
        results = backend.result_consumer
        results.stop()
        results._pubsub, results.cancel_for = None, lambda task_id: None
        results.subscribed_to.clear()


def forget_closed_namespace(app: Any) -> None:
    """Let an app that outlived its namespace take the current one."""
    if (namespace := vars(app).get("_retrylab_namespace")) and namespace.closed:
        del app._retrylab_namespace
        app.amqp._producer_pool = app._backend_cache = None
        vars(app._local).pop("backend", None)
        vars(app).pop("control", None)


def discard_handle(original: Function, handle: Any, exiting: Function = sys.is_finalizing) -> None:
    # A handle unsubscribes as it goes, and would spend many seconds dialling a Redis that is gone.
    namespace = getattr(getattr(handle, "app", None), "_retrylab_namespace", None)
    if not namespace or not (namespace.closed or exiting() or _belongs_to_another_thread(handle)):
        original(handle)


def _belongs_to_another_thread(handle: Any) -> bool:
    """The collector runs in any thread, and only one may use a backend's subscription."""
    return handle.backend is not getattr(handle.app._local, "backend", None)


def _in_a_lesson() -> bool:
    """A project's environment is part of its settings. A lesson's is only the learner's shell."""
    namespace = namespace_or_none()
    return bool(namespace and not namespace.for_project)


def ignore_environment(*names: str) -> Function:
    """Celery puts a variable above these settings, and a shell may aim it at a real server."""

    def read(original: Function, settings: Any) -> Any:
        return settings.first(*names) if _in_a_lesson() else original(settings)

    return read


def ignore_config_module(original: Function, loader: Any, *args: Any, **kwargs: Any) -> Any:
    return None if _in_a_lesson() else original(loader, *args, **kwargs)


def ignore_absent_django(original: Function, app: Any, *args: Any) -> Any:
    """A shell may name the Django settings of a project that this cell has nothing to do with."""
    package = os.environ.get("DJANGO_SETTINGS_MODULE", "").partition(".")[0]
    if (
        _in_a_lesson()
        and package
        and not (package in sys.modules or importlib.util.find_spec(package))
    ):
        return None
    return original(app, *args)
