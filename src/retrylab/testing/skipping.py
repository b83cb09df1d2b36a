"""The caller's part in skipping delays. `worker/clock.py` has the worker's."""

import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.record.reading import members_of
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import HEADER, recorder_or_none
from retrylab.servers.sink import namespace_or_none
from retrylab.testing.lab import SETTLE_SECONDS, Lab
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates

WRITE_SECONDS = 0.2
LAST_READ_SECONDS = 1  # for a result that is there by now, or never will be
_RAISING = ("FAILURE", "REVOKED")


def stamp_message(headers: Any, body: Any, **_: Any) -> None:
    """A date in a message is by the real clock, so it ages by what is skipped from now on."""
    namespace = namespace_or_none()
    dates = body if isinstance(body, Mapping) else headers  # protocol 1 has them in the body
    dated = dates.get("eta") or dates.get("expires")
    if namespace and namespace.skips_delays and dated and HEADER in headers:
        headers[HEADER]["skipped"] = namespace.skipped()


def skip_in_get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Skip until the result is written, and no further. Then `get()` does what it always does."""
    lab = recorder_or_none()
    if not (isinstance(lab, Lab) and (lab.group.namespace.skips_delays or lab.trial)):
        return original(result, *args, **kwargs)
    call = inspect.signature(original).bind(result, *args, **kwargs)
    timeout, propagate = call.arguments.get("timeout"), call.arguments.get("propagate", True)
    members = [m for m in members_of(result) if not (m.ignored or getattr(m, "_cache", None))]
    task_ids = {str(member.id) for member in members}
    earlier = set(_earlier_links(result))

    def over(states: MessageStates) -> bool:
        if lab.trial:  # the check must see what every copy did
            return states.settled(None, lab.awaited())
        stored = {states.stored.get(task_id) for task_id in task_ids}
        ends_early = not {*stored, *map(states.stored.get, earlier)}.isdisjoint(_RAISING)
        return (
            stored <= ev.READY_STATES
            or (propagate and ends_early)
            or states.settled(None, math.inf)
        )

    # A fault, or a faulty answer to an exercise, may leave it with nothing to wait for.
    longest = lab.longest_get or (SETTLE_SECONDS if lab.trial else None)
    timeout = longest if timeout is None else timeout
    began = RealTime.monotonic()
    if task_ids:
        lab.record(ev.Waiting(sorted(task_ids)))
    # Outside a trial, other work is still going on, and how far it has got is a race.
    wait = functools.partial(lab.wait, sync=bool(lab.trial))
    if (task_ids or lab.trial) and wait(over, math.inf if timeout is None else timeout):
        if problem := lab.group.problem():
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
    """`get()` on a chain's tail raises the failure of any task before it."""
    parent = getattr(result, "parent", None)
    if parent is None:
        return []
    return [*(str(member.id) for member in members_of(parent)), *_earlier_links(parent)]
