"""Append events to a scope's stream in Redis, on behalf of whichever strand is running."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace

from retrylab import limits
from retrylab.errors import LabError
from retrylab.lab.lease import Lease
from retrylab.trace import events as ev

HEADER = "retrylab"  # the message header that names a message's scope, id and delivery

_STEPS = (ev.AtLine, ev.Command, ev.Requested, ev.Marked)


class Recorder:
    """A scope is one story within a lease, with its own trace, site and bookkeeping."""

    def __init__(self, lease: Lease, scope: str = "", strand: str = ev.CALLER) -> None:
        self.lease = lease
        self.scope = scope
        self.strand = strand
        self.stream = self.key("trace")
        self.unfinished_line = ""  # printed, with no newline yet
        self._noted: list[tuple[ev.Event, float]] = []
        self._counts: Counter[str] = Counter()

    def key(self, *names: str) -> str:
        return self.lease.key("scope", self.scope, *names)

    def note(self, event: ev.Event) -> None:
        """Keep an event until the next `record`, for callers that must not do I/O."""
        if isinstance(event, ev.Logged):
            self._note_within(limits.LOG_LINES_PER_ATTEMPT, "log lines", event)
        elif isinstance(event, _STEPS):
            self._note_within(limits.STEPS_PER_ATTEMPT, "steps", event)
        else:
            self._noted.append((event, time.monotonic()))

    def _note_within(self, limit: int, what: str, event: ev.Event) -> None:
        self._counts[what] += 1
        if self._counts[what] <= limit:
            self._noted.append((event, time.monotonic()))
        elif self._counts[what] == limit + 1:
            self.note(ev.Intervened("lab limit", f"the lab stops recording after {limit} {what}"))

    def record(self, event: ev.Event) -> None:
        self.note(event)
        noted, self._noted = self._noted, []
        now = time.monotonic()
        # Redis's clock stamps them, so the notebook's and a container's clocks need not agree.
        with self.lease.redis.pipeline(transaction=False) as batch:
            for each, when in noted:
                stamped = replace(each, strand=self.strand, at=each.at + when - now)
                batch.xadd(self.stream, {"event": stamped.to_json()})
            batch.execute()

    def raise_if_lab_is_down(self) -> None:
        """Only the caller can find the lab down: inside the worker, it is up."""


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
_default: Recorder | None = None


def set_default_recorder(recorder: Recorder) -> None:
    global _default
    _default = recorder


def current_recorder() -> Recorder:
    if recorder := _current.get() or _default:
        return recorder
    raise LabError("This needs the lab: run `%load_ext retrylab` first.")


def lab_is_in_use() -> bool:
    return (_current.get() or _default) is not None


def delivery_recorder(stamp: dict[str, str]) -> Recorder:
    """The recorder for the delivery that a message's header names."""
    return Recorder(current_recorder().lease, stamp["scope"], stamp["delivery"])


@contextlib.contextmanager
def recording(recorder: Recorder) -> Iterator[Recorder]:
    token = _current.set(recorder)
    try:
        yield recorder
    finally:
        _current.reset(token)
