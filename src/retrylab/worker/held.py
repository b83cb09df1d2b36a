"""The entries of a worker's timer that release a message, on a clock that can be moved on.

Celery's timer counts in `time.monotonic()`, and moving each entry would make every skip cost as
much as there are messages. So they are kept here, by the time with the skips included, and the
timer is only asked to wake us for the first.
"""

import heapq
import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from retrylab.record.patching import Function, around
from retrylab.record.real_time import RealTime
from retrylab.record.recorder import stamp_in
from retrylab.servers.namespace import Namespace
from retrylab.worker import wall_clock

_FOR_AN_ETA = ("apply_eta_task", "_limit_post_eta")
_FOR_A_RATE_LIMIT = "_schedule_bucket_request"
_NEVER = 1e8  # seconds


class Held(NamedTuple):
    due: float
    priority: int
    number: int
    entry: Any
    handle: Any  # by which Celery cancels it: the entry itself, or gevent's greenlet
    request: Any  # None if it waits for a rate limit's next token

    @property
    def is_cancelled(self) -> bool:
        return bool(self.entry.canceled or getattr(self.handle, "dead", False))

    @property
    def delivery(self) -> str:
        stamp = self.request and stamp_in(self.request.request_dict)
        return stamp["delivery"] if stamp else ""


class HeldMessages:
    def __init__(self, timer: Any, namespace: Namespace) -> None:
        self._timer, self._namespace = timer, namespace
        self._heap: list[Held] = []
        self._numbers = itertools.count()
        self._alarm = math.inf
        around(timer, "_enter", self._enter)
        around(timer, "clear", self._clear)

    def now(self) -> float:
        return RealTime.monotonic() + wall_clock.ahead(self._namespace)

    def _enter(self, original: Function, eta: float, priority: int, entry: Any) -> Any:
        name = getattr(entry.fun, "__name__", "")
        if name not in (*_FOR_AN_ETA, _FOR_A_RATE_LIMIT):
            return original(eta, priority, entry)
        # It stays in the timer too, for Celery to cancel and for `inspect().scheduled()` to list.
        handle = original(eta + _NEVER, priority, entry)
        due = eta + wall_clock.ahead(self._namespace)
        request = entry.args[0] if name in _FOR_AN_ETA else None
        heapq.heappush(self._heap, Held(due, priority, next(self._numbers), entry, handle, request))
        self.set_alarm()
        return handle

    def _clear(self, original: Function) -> None:
        self._heap, self._alarm = [], math.inf
        original()

    def first(self, but: Collection[str] = ()) -> Held | None:
        """Return the one that is due first, leaving out these deliveries."""
        passed = []
        while self._heap and (self._heap[0].is_cancelled or self._heap[0].delivery in but):
            passed.append(heapq.heappop(self._heap))
        found = self._heap[0] if self._heap else None
        for held in passed:
            if not held.is_cancelled:
                heapq.heappush(self._heap, held)
        return found

    def requests(self) -> Iterator[Any]:
        """Yield each request that waits for its ETA."""
        return (held.request for held in self._heap if held.request and not held.is_cancelled)

    def postpone(self, deliveries: Collection[str], due: float) -> None:
        self._heap = [
            held._replace(due=max(due, held.due)) if held.delivery in deliveries else held
            for held in self._heap
        ]
        heapq.heapify(self._heap)

    def set_alarm(self) -> None:
        """Have the timer wake us for the first, unless it will do so sooner anyway."""
        if self._heap:
            at = self._heap[0].due - wall_clock.ahead(self._namespace)
            if at < self._alarm:
                self._alarm = at
                self._timer.call_at(at, self._wake, kwargs={"alarm": at}, priority=6)

    def _wake(self, alarm: float) -> None:
        if alarm != self._alarm:  # an earlier one has replaced it
            return
        first, self._alarm = self.first(), math.inf
        held = heapq.heappop(self._heap) if first and first.due <= self.now() else None
        self.set_alarm()
        if held:
            args, held.entry.args = held.entry.args, ()
            held.handle.cancel()
            held.entry.fun(*args)
