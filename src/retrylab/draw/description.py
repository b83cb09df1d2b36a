"""The registry that says how each class of event is shown.

One function for each class returns both its row in a timeline and its sentence in a replay. A
class that is never shown is declared `silent`. Drawing any other class is an error.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from retrylab.draw.names import Names, grouped
from retrylab.draw.row import Row
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Trace

FOLDED_REPEATS = 2  # with fewer, each exception keeps its row


@dataclass
class Description:
    row: Row | None
    sentence: str = ""  # without one, the replay quotes the row
    arrow: Literal["", "send", "take", "resend", "store", "read"] = ""  # lit in the replay
    is_fault: bool | None = None  # in the replay; by default, whether the row is marked as one
    names_its_hook: bool = False  # so the row needs no "in on_failure:" before it


class Context:
    """The trace that is being described, and what has been said about it so far."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.names = Names(trace)
        self.zero = min((message.at for message in trace.tasks.values()), default=0)
        self.put_back = {event.message for event in trace.of(ev.Restored)}
        self.rows: list[Row] = []
        self.descriptions: dict[ev.Event, Description] = {}
        self.counts: Counter[Hashable] = Counter()
        # By strand and serial: each exception, and the latest row about it.
        self.exceptions: dict[tuple[str, int], tuple[ev.Raised, Row]] = {}

    def count(self, *key: Hashable) -> int:
        """Count one more occurrence of `key`, and return the total."""
        self.counts[key] += 1
        return self.counts[key]

    @cached_property
    def final_handlers(self) -> dict[tuple[str, int], ev.Caught]:
        """By strand and serial, the handler that stopped each exception."""
        stopped = (c for a in self.trace.attempts for c in a.stopped_exceptions.values())
        return {(caught.strand, caught.serial): caught for caught in stopped}

    @cached_property
    def handled_again(self) -> dict[ev.Raised, int]:
        """Exceptions that one line raised and one handler caught, over and over in an attempt.

        The first of them has the number of the others, which have 0.
        """
        found: dict[ev.Raised, int] = {}
        for attempt in self.trace.attempts:
            stopped = [pair for pair in attempt.stopped_exceptions.items() if not pair[0].is_retry]
            for (first, _), *more in grouped(stopped, _where):
                if len(more) >= FOLDED_REPEATS:
                    found |= {first: len(more)} | {raised: 0 for raised, _ in more}
        return found

    @cached_property
    def handled_by_helpers(self) -> set[ev.Raised]:
        """Exceptions that were stopped outside the task's own function, and led to no retry."""
        found = set()
        for attempt in self.trace.attempts:
            stopped = attempt.stopped_exceptions
            handled = {
                raised
                for raised, caught in stopped.items()
                if not (
                    raised.is_retry or caught.place.endswith((f" {caught.line}", f":{caught.line}"))
                )
            }
            retries = [*attempt.retries_sent, *attempt.of(ev.NotRetried)]
            if retries and all(raised.is_retry for raised in stopped.keys() - handled):
                earlier = attempt.events[: attempt.events.index(retries[0])]
                handled.discard(next((e for e in reversed(earlier) if e in handled), None))
            found |= handled
        return found

    @cached_property
    def late_starts(self) -> set[ev.Started]:
        """The starts of messages that were already queued when some attempt ended."""
        endings, endings_when_queued, found = 0, {}, set()
        for event in self.trace.events:
            if isinstance(event, ev.Published | ev.Restored | ev.Answered):
                endings_when_queued[event.message] = endings
            elif isinstance(event, ev.Ended | ev.Intervened):
                endings += 1
            elif isinstance(event, ev.Started):
                attempt = self.trace.deliveries.get(event.strand)
                if attempt and endings > endings_when_queued[attempt.message.message]:
                    found.add(event)
        return found


def _where(stopped: tuple[ev.Raised, ev.Caught]) -> Hashable:
    raised, caught = stopped
    return raised.exception, raised.place, caught.place


E = TypeVar("E", bound=ev.Event)
Describer = Callable[[E, Attempt | None, Context], Description | None]
AttemptDescriber = Callable[[E, Attempt, Context], Description | None]

# By exact class, so that a new subclass is not mistaken for its base.
DESCRIBERS: dict[type[ev.Event], Describer[Any]] = {}


def describes(kind: type[E]) -> Callable[[Describer[E]], Describer[E]]:
    """Register the function that describes `kind`. It returns None to leave an event out."""

    def register(describer: Describer[E]) -> Describer[E]:
        if DESCRIBERS.setdefault(kind, describer) is not describer:
            raise TypeError(f"The event {kind.__name__} is described twice.")
        return describer

    return register


def describes_in_attempt(kind: type[E]) -> Callable[[AttemptDescriber[E]], AttemptDescriber[E]]:
    """Register a describer for an event that is shown only as part of an attempt in the trace."""

    def register(describer: AttemptDescriber[E]) -> AttemptDescriber[E]:
        describes(kind)(lambda e, attempt, c: describer(e, attempt, c) if attempt else None)
        return describer

    return register


def silent(*kinds: type[ev.Event]) -> None:
    """Declare that these classes have neither a row nor a sentence."""
    for kind in kinds:
        describes(kind)(lambda *_: None)


def describe(event: ev.Event, attempt: Attempt | None, context: Context) -> Description | None:
    if type(event) not in DESCRIBERS:
        raise TypeError(
            f"Nothing says how to draw the event {type(event).__name__}. Register it with"
            f" `describes` or `silent`, from {__name__}."
        )
    return DESCRIBERS[type(event)](event, attempt, context)
