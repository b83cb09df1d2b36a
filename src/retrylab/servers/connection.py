"""This process's connection to the lab: the configured one, or else a private one."""

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

import redis

from retrylab.cells.local_servers import LocalServers
from retrylab.errors import LabError
from retrylab.servers.namespace import RUNNER, URL_VARIABLE, connect, runner_is_listening
from retrylab.servers.sink import namespace_or_none

REDIS_IS_FULL = (
    "The lab's Redis is full (256 MB), and refuses writes:"
    " delete what your tasks stored, or restart the kernel."
)

_local = LocalServers()
_starting = threading.Lock()
atexit.register(_local.stop)


def lost(what: str) -> str:
    """The cause and the remedy, for when a part of the lab has gone."""
    if (namespace := namespace_or_none()) and namespace.for_project:
        return f"{what}: enter `real_worker` again."
    restart = "restart the lab's containers if they are down, then " if _configured() else ""
    return f"{what}: {restart}run the cell that starts the worker again."


@contextlib.contextmanager
def explaining_lost_redis() -> Iterator[None]:
    try:
        yield
    except (redis.ConnectionError, redis.TimeoutError):
        raise LabError(lost("The lab's Redis is not answering")) from None
    except redis.OutOfMemoryError:
        raise LabError(REDIS_IS_FULL) from None


@dataclass(frozen=True)
class RunnerInfo:
    url: str
    kind: str
    celery: str

    def describe(self) -> str:
        text = f"Your worker runs in {self.kind}, on Celery {self.celery}."
        if (ours := version("celery")) != self.celery:
            text += f" This notebook has Celery {ours}, so the two may behave differently."
        return text


def current_runner() -> RunnerInfo:
    """Return a lab that is answering. A private one is started, or restarted, as needed."""
    with _starting:
        url = _configured() or _local.start()
    with explaining_lost_redis(), connect(url) as client:
        if not runner_is_listening(client):
            raise LabError(lost("The worker's container is not running"))
        runner = client.hgetall(RUNNER)
    return RunnerInfo(url, runner["kind"], runner["celery"])


def redis_url() -> str:
    """The lab's Redis alone, for a caller that starts its own worker."""
    with _starting:
        return _configured() or _local.start_redis()


def _configured() -> str:
    return os.environ.get(URL_VARIABLE, "").rstrip("/")
