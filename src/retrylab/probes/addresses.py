"""Point every Celery app at the lab's Redis, whatever Redis its settings name.

The settings stay as the learner wrote them. The address is swapped as a connection is made.
"""

from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from celery.app import backends
from celery.backends.redis import RedisBackend

from retrylab.errors import LabError
from retrylab.lab.lease import DEFAULT_DATABASE
from retrylab.probes.around import Function, around
from retrylab.probes.recorder import current_recorder, lab_is_in_use


def install() -> None:
    around(Celery, "_connection", _connect_broker)
    around(Celery, "_get_backend", _connect_backend)


def _connect_broker(original: Function, app: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(url, list | tuple):  # failover addresses of one broker
        url = url[0]
    if not lab_is_in_use() or str(url).startswith("memory:"):
        return original(app, url, *args, **kwargs)
    if url and not url.startswith(("redis", "sentinel")):
        scheme = url.partition(":")[0]
        raise LabError(f"The lab's broker is Redis, not {scheme}: use a redis:// address.")
    return original(app, _lab_url(app, url), *args, **kwargs)


def _connect_backend(original: Function, app: Any) -> Any:
    kind, url = backends.by_url(app.backend_cls or app.conf.result_backend, app.loader)
    if lab_is_in_use() and issubclass(kind, RedisBackend):
        return RedisBackend(app=app, url=_lab_url(app, url))
    return original(app)


def _lab_url(app: Any, url: str | None) -> str:
    # An app keeps its first lease, whichever thread uses it later.
    lease = vars(app).setdefault("_retrylab_lease", current_recorder().lease)
    name = DEFAULT_DATABASE
    if url:
        parts = urlsplit(url.partition(";")[0])
        if (parts.password or "") == urlsplit(lease.url).password:
            return url  # already the lab's, as when a backend's own address is passed on
        host = "localhost" if parts.hostname in (None, "127.0.0.1", "::1") else parts.hostname
        name = f"{host}:{parts.port or 6379}/{parts.path.strip('/') or 0}"
    return str(lease.database_url(name))
