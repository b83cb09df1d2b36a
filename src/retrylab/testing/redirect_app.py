"""Turn an app towards the lab, and put it back as it was."""

import threading
from contextlib import ExitStack
from typing import Any

from celery import _state

from retrylab.servers import addresses, other_clients
from retrylab.servers.namespace import Namespace

# Eager mode would keep messages from the worker. The state file is the real worker's.
SETTINGS = {"task_always_eager": False, "worker_state_db": None}
_CONNECTED = ("_pool", "_backend_cache", "_local", "control", "_retrylab_namespace")


def set_connections_aside(namespace: Namespace, undo: ExitStack) -> None:
    """Every app's, since a task may send through another than its own."""
    undo.callback(setattr, namespace, "closed", True)
    undo.callback(other_clients.give_back, namespace)
    undo.callback(addresses.drop_subscriptions, namespace)
    for app in addresses.every_app():
        undo.callback(_swap_connections, app, _swap_connections(app))
    undo.callback(_disconnect, namespace)


def borrow(app: Any, undo: ExitStack) -> None:
    if app not in addresses.every_app():  # it was closed, which Celery lets an app outlive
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
    """Under every spelling, or `CELERY_TASK_ALWAYS_EAGER` would still come first."""
    changes = app.conf.changes
    for key in dict.fromkeys(app.conf._to_keys(name)):
        if key in changes:
            undo.callback(changes.__setitem__, key, changes[key])
        else:
            undo.callback(changes.pop, key, None)
        changes[key] = value


def _disconnect(namespace: Namespace) -> None:
    for app in addresses.drop_broker_connections(namespace):
        _swap_connections(app)


def _swap_connections(app: Any, others: dict[str, Any] | None = None) -> dict[str, Any]:
    """Give it these, or none at all, and return those that it had."""
    had = {name: vars(app).pop(name) for name in _CONNECTED if name in vars(app)}
    others = others or {"_backend_cache": None, "_local": threading.local()}
    producers = others.pop("producers", None)
    vars(app).update(others)
    if amqp := vars(app).get("amqp"):
        had["producers"], amqp._producer_pool = amqp._producer_pool, producers
    return had
