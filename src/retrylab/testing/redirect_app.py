"""Point a project's apps at the lab for one block, and put them back as they were."""

import threading
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from celery import _state
from celery.backends.redis import RedisBackend

from retrylab.record.patching import Function, Patch, apply
from retrylab.record.reading import members_of
from retrylab.servers import apps, database_results, redirection
from retrylab.servers.namespace import Namespace

# Eager mode would keep messages from the worker. The state file is the real worker's.
SETTINGS = {"task_always_eager": False, "worker_state_db": None}
_CONNECTED = ("_pool", "_backend_cache", "_local", "control", "_retrylab_namespace")


def set_connections_aside(namespace: Namespace, undo: ExitStack) -> None:
    """Give every app new connections for the block. A task may send through any of them."""
    undo.callback(setattr, namespace, "closed", True)
    undo.callback(redirection.restore_all, namespace)
    for app in apps.every_app():
        undo.callback(_swap_connections, app, _swap_connections(app))
    undo.callback(_disconnect, namespace)
    undo.callback(_leave_handles_in_the_lab, namespace, _collect_handles(undo))


def prepare_app(app: Any, undo: ExitStack) -> None:
    """Make it the current app, with its tasks imported and eager mode off."""
    if app not in apps.every_app():  # it was closed, which Celery lets an app outlive
        undo.callback(_swap_connections, app, _swap_connections(app))
    undo.callback(_state.set_default_app, _state.default_app)
    undo.callback(setattr, _state._tls, "current_app", _state._tls.current_app)
    app.set_current()
    app.set_default()
    app.loader.init_worker()  # imports its tasks, which stay
    app.finalize()
    for name, value in SETTINGS.items():
        override(app, name, value, undo)


def override(app: Any, name: str, value: Any, undo: ExitStack) -> None:
    """Change a setting under every spelling, or `CELERY_TASK_ALWAYS_EAGER` would come first."""
    changes = app.conf.changes
    for key in dict.fromkeys(app.conf._to_keys(name)):
        if key in changes:
            undo.callback(changes.__setitem__, key, changes[key])
        else:
            undo.callback(changes.pop, key, None)
        changes[key] = value


def _disconnect(namespace: Namespace) -> None:
    for app in apps.close_broker_connections(namespace):
        _swap_connections(app)


def _swap_connections(app: Any, others: dict[str, Any] | None = None) -> dict[str, Any]:
    """Replace the app's cached connections, with none by default, and return the old ones."""
    had = {name: vars(app).pop(name) for name in _CONNECTED if name in vars(app)}
    others = others or {"_backend_cache": None, "_local": threading.local()}
    producers = others.pop("producers", None)
    vars(app).update(others)
    if amqp := vars(app).get("amqp"):
        had["producers"], amqp._producer_pool = amqp._producer_pool, producers
    return had


def _collect_handles(undo: ExitStack) -> WeakValueDictionary[int, Any]:
    """Return a mapping that gains each handle that is made, until `undo` is closed."""
    handles: WeakValueDictionary[int, Any] = WeakValueDictionary()  # equal handles are not one

    def collect(original: Function, handle: Any, /, *args: Any, **kwargs: Any) -> None:
        original(handle, *args, **kwargs)
        handles[id(handle)] = handle

    why = "After the block, a handle would reach the project's own servers through its app"
    kinds = ("AsyncResult", "ResultSet")
    apply([Patch(f"celery.result:{kind}.__init__", collect, why) for kind in kinds], undo)
    return handles


def _leave_handles_in_the_lab(namespace: Namespace, handles: WeakValueDictionary[int, Any]) -> None:
    """Give the block's backends and handles a copy of their app that stays in the lab."""
    backends = apps.backends_of(namespace)
    of_app = {backend.app: backend for backend in backends}
    for handle in list(handles.values()):
        if (theirs := vars(handle).get("backend")) and theirs not in backends:
            handle.backend = database_results.copy_for_handles(theirs, namespace) or theirs
            backends += [] if handle.backend is theirs else [handle.backend]
    for backend in backends:
        backend.app = _app_in_the_lab(backend, namespace)
        database_results.leave_in_the_lab(backend, namespace)
        if isinstance(backend, RedisBackend):
            # A handle unsubscribes as it goes, perhaps after the lab's Redis has gone.
            results = backend.result_consumer
            results.stop()
            results._pubsub, results.cancel_for = None, lambda task_id: None
            results.subscribed_to.clear()
            if url := namespace.databases.own and namespace.databases.moved_to(
                backend.connparams["db"]
            ):
                backend.connparams.update(host=urlsplit(url).hostname, port=urlsplit(url).port)
                vars(backend).pop("client", None)
        if results := getattr(backend, "result_consumer", None):
            results.app = backend.app
    for handle in list(handles.values()):
        first = next(members_of(handle), None)
        backend = first.backend if first else of_app.get(handle.app)  # a group may be empty
        if backend and backend in backends:
            handle.app = backend.app


def _app_in_the_lab(backend: Any, namespace: Namespace) -> Any:
    app = backend.app
    copy = object.__new__(type(app))
    bound_to_the_app = ("amqp", "control", "_pool", "AsyncResult", "GroupResult", "ResultSet")
    vars(copy).update({k: v for k, v in vars(app).items() if k not in bound_to_the_app})
    copy._backend_cache, copy._retrylab_namespace = backend, namespace
    copy._local = threading.local()
    copy._connection = lambda *a, **kw: apps.connect_broker(type(app)._connection, copy, *a, **kw)
    return copy
