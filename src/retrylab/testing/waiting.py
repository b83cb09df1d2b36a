"""The caller's `get()`: skip delays while it waits, and end it once no result can come."""

import functools
import inspect
import math
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from celery.exceptions import TimeoutError as GetTimeout

from retrylab.errors import LabError
from retrylab.record.patching import Function
from retrylab.record.reading import members_of, whole_timeout
from retrylab.record.real_time import RealTime
from retrylab.record.writing import read_entry
from retrylab.testing.lab import SETTLE_SECONDS, SUSPICIOUS_SECONDS, Lab, lab_or_none
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates

WRITE_SECONDS = 0.2
LAST_READ_SECONDS = 1  # for a result that is there by now, or never will be

_while_waiting: ContextVar[Callable[[], None] | None] = ContextVar("while_waiting", default=None)


def get(original: Function, result: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Skip until the result is written, and no further. Then `get()` does what it always does."""
    if not (lab := lab_or_none()):
        return original(result, *args, **kwargs)
    call = inspect.signature(original).bind(result, *args, **kwargs)
    timeout = call.arguments.get("timeout")
    wait = _Wait(lab, result, timeout)
    if lab.namespace.settings.skips_delays or lab.crash_run:
        call.arguments["timeout"] = wait.skip(call.arguments.get("propagate", True))
    wait.refuse_if_dropped()
    # A group's `get()` calls its members', which know less of what it is waiting for.
    token = _while_waiting.set(_while_waiting.get() or wait.end_if_hopeless)
    whole = whole_timeout.set(timeout or 0)
    try:
        return original(*call.args, **call.kwargs)
    finally:
        whole_timeout.reset(whole)
        _while_waiting.reset(token)


def poll_backend(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Have a backend's waiting loop ask, on each turn, whether the result can still come."""
    if check := _while_waiting.get():
        theirs = kwargs.get("on_interval") or bool
        kwargs["on_interval"] = lambda: (theirs(), check())
    return original(*args, **kwargs)


class _Wait:
    """One call of `get()`."""

    def __init__(self, lab: Lab, result: Any, timeout: float | None) -> None:
        self._lab = lab
        members = members_of(result)
        self._members = [m for m in members if not (m.ignored or getattr(m, "_cache", None))]
        self._ids = {str(member.id) for member in self._members}
        self._with_earlier_links = self._ids | {*_earlier_links(result)}
        # A fault, or a faulty answer to an exercise, may leave it with nothing to wait for.
        self._longest = lab.longest_get or (SETTLE_SECONDS if lab.crash_run else None)
        self._timeout = timeout
        self._checked_at = RealTime.monotonic()

    def skip(self, propagate: bool) -> float | None:
        """Wait, skipping delays, until there is something to read. Return the timeout left."""
        lab, ids, unstored = self._lab, self._ids, list(self._ids)

        def over(states: MessageStates) -> bool:
            if lab.crash_run:  # the check must see what every copy did
                return states.settled(None, lab.awaited())
            while unstored and states.stored.get(unstored[-1]) in ev.READY_STATES:
                unstored.pop()
            ends_early = propagate and not states.failed.isdisjoint(self._with_earlier_links)
            return bool(
                not unstored or ends_early or self._dropped() or states.settled(None, math.inf)
            )

        timeout = self._longest if self._timeout is None else self._timeout
        began = RealTime.monotonic()
        if ids:
            lab.recorder.record(ev.Waiting(sorted(ids)))
        # Outside a crash test, other work is still going on, and how far it has got is a race.
        wait = functools.partial(lab.wait, sync=bool(lab.crash_run))
        if (ids or lab.crash_run) and wait(over, math.inf if timeout is None else timeout):
            if problem := lab.workers.problem():
                raise LabError(problem)
        elif ids and not self._members[0].backend.is_async:
            # A write is recorded before it is made, and a poll that misses it sleeps for 0.5 s.
            wait(lambda states: states.settled(ids, -1), WRITE_SECONDS, skip=False)
        if self._longest and not lab.states.open_messages:
            return LAST_READ_SECONDS
        if not timeout:
            return self._timeout
        return max(timeout - (RealTime.monotonic() - began), WRITE_SECONDS)

    def _dropped(self) -> str | None:
        with self._lab.reader.lock:
            return self._lab.states.why_dropped(self._with_earlier_links)

    def refuse_if_dropped(self) -> None:
        # A grader, or a crash test, reports the timeout as the code's own fault.
        if (why := self._dropped()) and not self._longest and self._lacks_a_result():
            raise LabError(f"get() has no result to wait for: {why}.")

    def end_if_hopeless(self) -> None:
        """Raise if the result will never come: the timeout's own error, if there is a timeout."""
        lab = self._lab
        if lab.namespace.down and lab.outage_thread is threading.current_thread():
            self._end_if_held_up()
        if self._longest or RealTime.monotonic() - self._checked_at < SUSPICIOUS_SECONDS:
            return
        if not lab.reader.poll():
            lab.look_for_missing_messages()
        self._checked_at = RealTime.monotonic()
        self.refuse_if_dropped()
        # Another thread may wait, since the main one can still start a worker.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (problem := lab.workers.problem()) and self._lacks_a_result():
            raise LabError(problem)
        with lab.reader.lock:
            is_over = lab.states.is_over_for(self._with_earlier_links)
            is_lost = is_over and lab.states.has_lost_one_of(self._with_earlier_links)
        # Without a loss, something outside the lab might yet store a result within the timeout.
        is_stuck = is_over and is_main and self._timeout is None
        if not ((is_lost or is_stuck) and self._lacks_a_result()):
            return
        if self._timeout is not None:
            raise GetTimeout("The operation timed out.")
        raise LabError(
            "get() would wait for ever: there is no result, and no worker has or will get a"
            " message that could store one. `timeline()` shows what happened."
        )

    def _end_if_held_up(self) -> None:
        """Raise if the result cannot come until the outage ends, which this call is holding up."""
        lab = self._lab
        lab.reader.poll()
        with lab.reader.lock:
            is_quiet = lab.states.settled(None, lab.awaited())
        if is_quiet and self._lacks_a_result():
            if self._timeout is not None or self._longest:
                raise GetTimeout("The operation timed out.")
            raise LabError("get() would wait for ever: call it after the `with outage(…):` block.")

    def _lacks_a_result(self) -> bool:
        def state_of(member: Any) -> str | None:
            read = read_entry(member.backend, member.id).stored.state  # rpc:// cannot be read
            return read or self._lab.states.stored.get(str(member.id))

        unread = (member for member in self._members if not member._cache)
        return any(state_of(member) not in ev.READY_STATES for member in unread)


def _earlier_links(result: Any) -> list[str]:
    """Return the ids before it in its chain, whose failures its `get()` raises too."""
    parent = getattr(result, "parent", None)
    if parent is None:
        return []
    return [*(str(member.id) for member in members_of(parent)), *_earlier_links(parent)]
