"""Point every Celery app at the lab's Redis, whatever Redis its settings name.

The settings stay as the learner wrote them. The address is swapped as a connection is made.
"""

import os
import sys
from collections import defaultdict
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

from celery import Celery
from celery.app import backends
from celery.backends.redis import RedisBackend
from celery.result import AsyncResult
from kombu import pools

from retrylab.errors import LabError
from retrylab.lab.lease import DEFAULT_DATABASE, Lease
from retrylab.probes.around import Function, around
from retrylab.probes.recorder import current_recorder, lab_is_in_use

_apps: dict[Lease, WeakSet[Any]] = defaultdict(WeakSet)


def install() -> None:
    # Celery puts these above every setting, and a learner's shell may aim them at real servers.
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        os.environ.pop(f"CELERY_{name}", None)
    around(Celery, "_connection", _connect_broker)
    around(Celery, "_get_backend", _connect_backend)
    around(AsyncResult, "__del__", _discard_handle)


def drop_broker_connections(lease: Lease) -> None:
    """kombu would keep a pool of them for each address, for as long as this process lives."""
    for app in list(_apps.pop(lease, ())):
        if app._pool is not None:
            address = app.connection_for_write()
            for group in (pools.producers, pools.connections):
                group[address].force_close_all()
                del group[address]
            app.close()


def _connect_broker(original: Function, app: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(url, list | tuple):  # failover addresses of one broker
        url = url[0]
    if not _lease_of(app) or str(url).startswith("memory:"):
        return original(app, url, *args, **kwargs)
    if url and not url.startswith(("redis", "sentinel")):
        scheme = url.partition(":")[0]
        raise LabError(f"The lab's broker is Redis, not {scheme}: use a redis:// address.")
    return original(app, _lab_url(app, url), *args, **kwargs)


def _connect_backend(original: Function, app: Any) -> Any:
    kind, url = backends.by_url(app.backend_cls or app.conf.result_backend, app.loader)
    if _lease_of(app) and issubclass(kind, RedisBackend):
        return RedisBackend(app=app, url=_lab_url(app, url))
    return original(app)


def _discard_handle(original: Function, handle: Any, exiting: Function = sys.is_finalizing) -> None:
    # A handle unsubscribes as it goes, and would spend many seconds dialling a Redis that is gone.
    lease = getattr(getattr(handle, "app", None), "_retrylab_lease", None)
    if not lease or not (lease.closed or exiting() or _belongs_to_another_thread(handle)):
        original(handle)


def _belongs_to_another_thread(handle: Any) -> bool:
    """The collector runs in any thread, and only one may use a backend's subscription."""
    return handle.backend is not getattr(handle.app._local, "backend", None)


def _lease_of(app: Any) -> Any:
    """An app keeps its first lease, whichever thread uses it later."""
    if "_retrylab_lease" not in vars(app) and lab_is_in_use():
        app._retrylab_lease = current_recorder().lease
        _apps[app._retrylab_lease].add(app)
    return vars(app).get("_retrylab_lease")


def _lab_url(app: Any, url: str | None) -> str:
    lease = _lease_of(app)
    name = DEFAULT_DATABASE
    if url:
        parts = urlsplit(url.partition(";")[0])
        if (parts.password or "") == urlsplit(lease.url).password:
            return url  # already the lab's, as when a backend's own address is passed on
        host = "localhost" if parts.hostname in (None, "127.0.0.1", "::1") else parts.hostname
        name = f"{host}:{parts.port or 6379}/{parts.path.strip('/') or 0}"
    return str(lease.database_url(name))
