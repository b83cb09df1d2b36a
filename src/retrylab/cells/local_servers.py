"""Find the runner that starts this process's workers: the configured one, or a private one."""

import atexit
import os
import sys
import threading
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from retrylab.errors import LabError
from retrylab.servers.client import URL_VARIABLE, connect, has_listener
from retrylab.servers.failures import explaining_lost_redis, with_remedy
from retrylab.servers.process import Process
from retrylab.servers.redis.private import PrivateRedis, configured_url, private_redis

RUNNER = "retrylab:runner"  # the channel that it listens on, and the key that describes it
OPEN_FILES = 4096  # an explorer needs more than the 256 that macOS allows by default


def runner_is_listening(client: Any) -> bool:
    return has_listener(client, RUNNER)


class LocalServers:
    """Redis and the runner as private processes, which end with the process that started them."""

    def __init__(self, redis: PrivateRedis | None = None) -> None:
        self._redis = redis or PrivateRedis()
        self._runner: Process | None = None
        self._url = ""
        self._starting = threading.Lock()

    def start(self) -> str:
        """Start whichever of the two is not running, and return Redis's URL."""
        with self._starting:
            last_url, self._url = self._url, self._redis.start()
            if not (self._runner and self._runner.running and self._url == last_url):
                self._stop_runner()
                command = [sys.executable, "-P", "-m", "retrylab.cells.runner"]
                self._runner = Process(command, os.environ | {URL_VARIABLE: self._url})
            with connect(self._url) as client:
                self._runner.wait_until(lambda: runner_is_listening(client), "The lab's runner")
            return self._url

    def stop(self) -> None:
        self._stop_runner()
        self._redis.stop()

    def _stop_runner(self) -> None:
        if self._runner:
            self._runner.stop()


_local = LocalServers(private_redis)
atexit.register(_local._stop_runner)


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
    """Return a runner that is answering. A private one is started, or restarted, as needed."""
    if sys.platform != "win32":
        _allow_more_open_files()
    url = configured_url() or _local.start()
    with explaining_lost_redis(), connect(url) as client:
        if not runner_is_listening(client):
            raise LabError(with_remedy("The worker's container is not running"))
        runner = client.hgetall(RUNNER)
    return RunnerInfo(url, runner["kind"], runner["celery"])


def _allow_more_open_files() -> None:
    import resource  # which Windows lacks

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
