"""A station whose worker this process starts for itself, with no runner."""

import contextlib
from collections.abc import Callable
from typing import Protocol

import redis

from retrylab.lab.connection import REDIS_IS_FULL, redis_url
from retrylab.lab.lease import is_full
from retrylab.lab.station import Station

BLOCK_IS_OVER = "The worker ended with its block: wait for tasks inside `with real_worker(app):`."


class Worker(Protocol):
    def death(self) -> str | None:
        """Why it is not running, if it is not."""

    def stop(self, patience: float) -> bool:
        """Give a running task so many seconds, and say whether that was enough."""


class ProjectStation(Station):
    def __init__(self, skip_delays: bool) -> None:
        super().__init__(redis_url())
        self.lease.for_project, self.lease.skips_delays = True, skip_delays
        self.worker: Worker | None = None
        self.restart: Callable[[], None] | None = None  # only processes can be

    def problem(self) -> str | None:
        try:
            if is_full(self.lease.redis):
                return REDIS_IS_FULL
        except redis.RedisError:
            return "The lab's Redis is not answering."
        return self.worker.death() if self.worker else None

    def restart_worker(self) -> None:
        assert self.restart
        self.restart()

    def close(self) -> None:
        with contextlib.suppress(redis.RedisError):
            self.lease.free()
        super().close()
