"""Move this process's `time.time()` and `datetime.now()` on by the time that has been skipped.

Graders run several labs in one process, so the offset is that of the namespace that reads it.
"""

import contextlib
import functools
import inspect
import os
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from billiard.process import current_process
from celery import signals
from redis import RedisError

from retrylab.record.real_time import celery_time
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import namespace_or_none

_TESTS_OFFSET = "RETRYLAB_CLOCK_OFFSET"  # in a spawned worker: how far the test has travelled


@dataclass
class _Offset:
    seconds: float = 0
    # How far each of the test's own clocks has been moved, so that it can be moved back.
    of_their_clocks: dict[Any, float] = field(default_factory=lambda: defaultdict(float))


# By namespace id, so that a forked worker carries on from where the caller's clocks are.
_offsets: dict[str, _Offset] = {}
_lock = threading.Lock()
_travelling = contextlib.ExitStack()


def ahead(namespace: Namespace | None = None) -> float:
    """Return how far this process's clock is ahead, in this namespace or in the current one."""
    namespace = namespace or namespace_or_none()
    offset = _offsets.get(namespace.id) if namespace else None
    return offset.seconds if offset else 0


def begin(namespace: Namespace) -> None:
    """Let the skips of this namespace, if it has any, move the clock until `reset`."""
    if namespace.settings.skips_delays:
        _offsets.setdefault(namespace.id, _Offset())


def catch_up(namespace: Namespace) -> None:
    """Move on to the total that the namespace's workers have skipped."""
    if namespace.id in _offsets:
        move_to(namespace, namespace.skipped())


def follow_skips(namespace: Namespace) -> None:
    """In a worker: catch up now, and in each of its pool's processes before every task."""

    def before_task(**_: Any) -> None:
        if current_process().name != "MainProcess":
            with contextlib.suppress(RedisError):  # the caller reports a Redis that has gone
                catch_up(namespace)

    begin(namespace)
    catch_up(namespace)
    signals.task_prerun.connect(before_task, weak=False)


def environment_for_spawning(namespace: Namespace) -> dict[str, str]:
    """Return what sets a new interpreter's clock to the date to which a test has set its own."""
    from time_machine import escape_hatch

    clocks = escape_hatch.time if escape_hatch.is_travelling() else time
    real = clocks.clock_gettime(time.CLOCK_REALTIME)  # which freezegun leaves alone
    return {_TESTS_OFFSET: str(round(celery_time() - real - ahead(namespace), 2))}


def move_to(namespace: Namespace, seconds: float) -> None:
    """Put the clock so far ahead of the real one, unless it is further on already."""
    import time_machine  # which imports pytest, so only a lab that skips pays for it

    with _lock:
        if not (offset := _offsets.get(namespace.id)):
            return
        # time-machine refuses to start under freezegun, whose clock is moved instead.
        if _traveller() not in time_machine.traveller_stack and not _freezegun_clocks():
            _start_travelling()
        if (step := seconds - offset.seconds) <= 0:
            return
        offset.seconds = seconds
        stack = time_machine.traveller_stack
        theirs: list[Any] = [each for each in stack if each is not _traveller()]
        # A ticking clock of freezegun's counts from time-machine's, and so has moved already.
        theirs += [each for each in _freezegun_clocks() if not (stack and hasattr(each, "start"))]
        for clock in theirs:
            _shift(clock, step)
            offset.of_their_clocks[clock] += step


def reset(namespace: Namespace) -> None:
    """Give a namespace the real time again, and move the test's own clocks back."""
    with _lock:
        for clock, seconds in _offsets.pop(namespace.id, _Offset()).of_their_clocks.items():
            _shift(clock, -seconds)
        if not _offsets:
            _travelling.close()


def _freezegun_clocks() -> list[Any]:
    return getattr(sys.modules.get("freezegun.api"), "freeze_factories", [])


def _shift(clock: Any, seconds: float) -> None:
    if hasattr(clock, "shift"):
        # Unwrapped, or a prefork worker would take this for the test's own change.
        inspect.unwrap(type(clock).shift)(clock, timedelta(seconds=seconds))
    else:  # freezegun's `tick` would lose the time for which it has been ticking
        clock.time_to_freeze += timedelta(seconds=seconds)


def _start_travelling() -> None:
    """Go to the bottom of time-machine's stack, where no `stop()` of a test's can pop us."""
    import time_machine

    stack = time_machine.traveller_stack
    started = _travelling.enter_context(time_machine.travel(time.time()))
    stack[:] = [_traveller(), *(each for each in stack if each is not started)]

    @_travelling.callback
    def go_to_the_top() -> None:
        stack[:] = [*(each for each in stack if each is not _traveller()), _traveller()]


@functools.cache
def _traveller() -> Any:
    import time_machine

    tests_offset = float(os.environ.get(_TESTS_OFFSET, 0))

    class Skipping(time_machine.Traveller):
        def time_ns(self) -> int:
            try:
                offset = round((tests_offset + ahead()) * 1e9)
                return time_machine.escape_hatch.time.time_ns() + offset
            except ValueError:  # another thread has just ended the travel
                return time.time_ns()

    return Skipping(0, None, tick=True)
