"""What the thread worker and the prefork worker of `real_worker` have in common."""

from collections.abc import Callable

import redis

from retrylab.errors import LabError
from retrylab.testing.lab import Lab
from retrylab.testing.user_patches import patches_of_redis

BLOCK_IS_OVER = "The worker ended with its block: wait for tasks inside `with real_worker(app):`."


class ProjectWorker:
    """The base class of both. A lab has a plain one until its worker starts."""

    def __init__(self, lab: Lab, check_database: Callable[[], None] = lambda: None) -> None:
        self._lab = lab
        self._check_database = check_database
        self._death: str | None = None
        self.may_be_stale = False  # a test has run code of its own since the worker started

    def death(self) -> str | None:
        """Return why the worker has stopped, if it has."""
        return self._death

    def _explained_death(self) -> str | None:
        death = self.death()
        return f"{death}{patches_of_redis()}" if death and death != BLOCK_IS_OVER else death

    def problem(self) -> str | None:
        try:
            return self._lab.namespace.problem() or self._explained_death()
        except redis.RedisError:
            return "The lab's Redis is not answering."

    def before_sending(self) -> None:
        """Refuse, by raising, a task that the worker could not run as the test expects."""
        self._check_database()
        if death := self._explained_death():
            raise LabError(death)

    def restart(self) -> None:
        raise LabError('Only a worker with `pool="prefork"` can be started again.')

    def kill_and_replace(self) -> None:
        raise LabError('Only a worker with `pool="prefork"` can be killed.')

    def start_no_more(self) -> None:
        """Keep any further task from starting, at once."""

    def stop(self, patience: float) -> bool:
        """Give the running tasks so many seconds, stop, and say whether that was enough."""
        return True
