"""A group whose worker this process starts for itself, with no runner."""

import contextlib
from collections.abc import Callable
from typing import Protocol

import redis

from retrylab.cells.worker_group import WorkerGroup
from retrylab.servers.connection import REDIS_IS_FULL, redis_url
from retrylab.servers.namespace import is_full

BLOCK_IS_OVER = "The worker ended with its block: wait for tasks inside `with real_worker(app):`."


class Worker(Protocol):
    def death(self) -> str | None:
        """Why it is not running, if it is not."""

    def stop(self, patience: float) -> bool:
        """Give a running task so many seconds, and say whether that was enough."""


class ProjectGroup(WorkerGroup):
    def __init__(self, skip_delays: bool) -> None:
        super().__init__(redis_url())
        self.namespace.for_project, self.namespace.skips_delays = True, skip_delays
        self.worker: Worker | None = None
        self.restart: Callable[[], None] | None = None  # only processes can be

    def problem(self) -> str | None:
        try:
            if is_full(self.namespace.redis):
                return REDIS_IS_FULL
        except redis.RedisError:
            return "The lab's Redis is not answering."
        return self.worker.death() if self.worker else None

    def restart_worker(self) -> None:
        assert self.restart
        self.restart()

    def close(self) -> None:
        with contextlib.suppress(redis.RedisError):
            self.namespace.free()
        super().close()
