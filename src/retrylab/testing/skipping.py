"""The caller's part in skipping delays. `worker/clock.py` has the worker's."""

import functools
import inspect
import math
from typing import Any

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.record.reading import members_of
from retrylab.record.real_time import RealTime
from retrylab.testing.lab import SETTLE_SECONDS, lab_or_none
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates

WRITE_SECONDS = 0.2
LAST_READ_SECONDS = 1  # for a result that is there by now, or never will be
_RAISING = ("FAILURE", "REVOKED")


def skip_in_get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Skip until the result is written, and no further. Then `get()` does what it always does."""
    lab = lab_or_none()
    if not (lab and (lab.namespace.settings.skips_delays or lab.crash_run)):
        return original(result, *args, **kwargs)
    call = inspect.signature(original).bind(result, *args, **kwargs)
    timeout, propagate = call.arguments.get("timeout"), call.arguments.get("propagate", True)
    members = [m for m in members_of(result) if not (m.ignored or getattr(m, "_cache", None))]
    task_ids = {str(member.id) for member in members}
    earlier = set(_earlier_links(result))

    def over(states: MessageStates) -> bool:
        if lab.crash_run:  # the check must see what every copy did
            return states.settled(None, lab.awaited())
        stored = {states.stored.get(task_id) for task_id in task_ids}
        ends_early = not {*stored, *map(states.stored.get, earlier)}.isdisjoint(_RAISING)
        return (
            stored <= ev.READY_STATES
            or (propagate and ends_early)
            or states.settled(None, math.inf)
        )

    # A fault, or a faulty answer to an exercise, may leave it with nothing to wait for.
    longest = lab.longest_get or (SETTLE_SECONDS if lab.crash_run else None)
    timeout = longest if timeout is None else timeout
    began = RealTime.monotonic()
    if task_ids:
        lab.recorder.record(ev.Waiting(sorted(task_ids)))
    # Outside a crash test, other work is still going on, and how far it has got is a race.
    wait = functools.partial(lab.wait, sync=bool(lab.crash_run))
    if (task_ids or lab.crash_run) and wait(over, math.inf if timeout is None else timeout):
        if problem := lab.workers.problem():
            raise LabError(problem)
    elif task_ids and not members[0].backend.is_async:
        # A write is recorded before it is made, and a poll that just misses it sleeps for 0.5 s.
        wait(lambda states: states.settled(task_ids, -1), WRITE_SECONDS, skip=False)
    if longest and not lab.states.open_messages:
        call.arguments["timeout"] = LAST_READ_SECONDS
    elif timeout:
        call.arguments["timeout"] = max(timeout - (RealTime.monotonic() - began), WRITE_SECONDS)
    return original(*call.args, **call.kwargs)


def _earlier_links(result: Any) -> list[str]:
    """Return the ids before it in its chain, whose failures its `get()` raises too."""
    parent = getattr(result, "parent", None)
    if parent is None:
        return []
    return [*(str(member.id) for member in members_of(parent)), *_earlier_links(parent)]
