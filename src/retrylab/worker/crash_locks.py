"""After a crash test's kill, skip the wait for a redis-py lock that the dead process held."""

import inspect
import math
from typing import Any

from celery import current_task

from retrylab.record.patching import Function
from retrylab.record.recorder import current_recorder
from retrylab.servers.sink import current_namespace
from retrylab.trace import events as ev
from retrylab.worker.crash_steps import follows_a_kill


def acquire(original: Function, lock: Any, /, *args: Any, **kwargs: Any) -> Any:
    if follows_a_kill() and _may_skip():
        given = inspect.signature(original).bind(lock, *args, **kwargs).arguments
        options = vars(lock) | {name: value for name, value in given.items() if value is not None}
        seconds = lock.redis.pttl(lock.name) / 1000
        # A task that would give up first, or be stopped, has to do so for real.
        limits = [current_task.time_limit, current_task.soft_time_limit]
        limits += current_task.request.timelimit or ()
        patience = math.inf if options["blocking_timeout"] is None else options["blocking_timeout"]
        if options["blocking"] and 0 < seconds < min([patience, *filter(None, limits)]):
            current_namespace().databases.expiries.age_all(seconds + 0.001)
            if not lock.locked():  # or it is on a server that `keep` names
                what = "skips the wait for a lock, which the killed process held, to expire"
                current_recorder().record(ev.Disturbed("resumes", what))
    return original(lock, *args, **kwargs)


def _may_skip() -> bool:
    """Say whether this is a `real_worker` that skips, with no other attempt to hold the lock."""
    namespace = current_namespace()
    if namespace.settings.runs_cells or not (namespace.settings.skips_delays and current_task):
        return False
    return bool(namespace.redis.hlen(namespace.key("running", namespace.worker)) == 1)
