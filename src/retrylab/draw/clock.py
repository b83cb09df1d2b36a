"""The story's time: the sum of the delays, timeouts and limits that led to an event.

It reads no measured time, so it is the same on every run, whether the waits were skipped or not.
"""

from collections import defaultdict
from collections.abc import Hashable

from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

_UNITS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}


def clock_time(seconds: float) -> str:
    """Format a time in its two largest units: "0.5 s", "90 s", "3 min 30 s" or "1 h"."""
    if seconds < 120:
        return f"{round(seconds, 2):g} s"
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count:,} {unit}"] * bool(count)
    return " ".join(parts[:2])


def _cuts_short(event: ev.Event, attempt: Attempt | None) -> bool:
    if attempt and isinstance(event, ev.Raised) and event.exception == "Timeout":
        # gevent raises it in the task first, and the pool reports the limit afterwards.
        return any(stop.limit for stop in attempt.of(ev.Intervened))
    return isinstance(event, ev.Intervened | ev.Orphaned)


class Clock:
    """Follows a trace's events in causal order. `now` never goes back."""

    def __init__(self) -> None:
        self.now = 0.0
        # Each attempt keeps its own time, so that waits which overlap are not added up.
        self._when: dict[Hashable, float] = defaultdict(float)

    def advance(self, event: ev.Event, attempt: Attempt | None) -> None:
        """Move on to this event."""
        when, strand, worker = self._when, event.strand, event.worker
        time = max(when[strand] if attempt else self.now, self._earliest(event, attempt))
        slow_step_ends = when.pop(("busy", strand), 0)
        if not _cuts_short(event, attempt):
            time = max(time, slow_step_ends)
        when[strand], self.now = time, max(self.now, time)
        match event:
            case ev.Published():
                when["due", event.message] = time + event.delay
                when["queued", event.message] = time + event.delay * event.waits_in_broker
            case ev.Restored() | ev.Answered():
                when["queued", event.message] = time
            case ev.Received():
                when["taken", event.message] = time
            case ev.Scheduled() if attempt:
                when["held until", strand] = when["due", attempt.message.message]
            case ev.Started():
                when["started", strand] = time
                when["allowed", worker, event.task] = time + event.interval
            case ev.Waiting():
                when["waiting", strand] = time
            case ev.ShuttingDown(how="soft"):
                when["stops", worker] = time + event.seconds
        first = attempt.events[0] if attempt else event
        if isinstance(first, ev.WorkerJoined) or getattr(first, "one_at_a_time", False):
            when["free", worker] = max(when["free", worker], time)

    def hold(self, strand: str, seconds: float) -> None:
        """Put a strand's next event this much later, unless that event cuts its attempt short."""
        self._when["busy", strand] = self._when[strand] + seconds

    def _earliest(self, event: ev.Event, attempt: Attempt | None) -> float:
        when, strand, worker = self._when, event.strand, event.worker
        due = when["due", attempt.message.message] if attempt else 0
        match event:
            case ev.Received():
                return max(when["queued", event.message], when["free", worker])
            case ev.Started():
                return max(due, when["free", worker], when["allowed", worker, event.task])
            case ev.Restored(timeout=timeout) if timeout:
                return when["taken", event.message] + timeout
            case ev.Got(timeout=timeout) if timeout:
                return when["waiting", strand] + timeout
            case ev.Intervened(limit=limit) if limit:
                return when["started", strand] + limit
            case ev.Wrote() if attempt and event.value.startswith("TimeLimitExceeded"):
                # The pool reports the failure just before it reports the limit.
                limits = (stop.limit for stop in attempt.of(ev.Intervened))
                return when["started", strand] + max(limits, default=0)
            case ev.Raised(exception="Timeout") if attempt:  # which is how gevent ends it
                limits = (stop.limit for stop in attempt.of(ev.Intervened))
                return when["started", strand] + max(limits, default=0)
            case ev.Intervened(kind="revoked"):
                return when["held until", strand]
            case ev.Intervened(kind="cancelled") | ev.Restored() | ev.WorkerEnded(signal=""):
                return max(self.now, when["stops", worker])
            case ev.Got() | ev.Resumed() | ev.Reported() | ev.Orphaned():
                return self.now  # these wait for other strands
        return 0
