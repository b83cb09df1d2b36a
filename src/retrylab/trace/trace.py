"""A trace: the events of one story, and the questions that drawing and grading ask of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt, E
from retrylab.trace.order import causal_order


class Whereabouts(Enum):
    QUEUED = auto()
    RUNNING = auto()
    SCHEDULED = auto()
    HELD = auto()
    UNCONSUMED = auto()
    DISCARDED = auto()


@dataclass(frozen=True)
class Stored:
    """What a fresh handle reads from the result backend."""

    state: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.state} {self.value}".strip()


@dataclass(frozen=True)
class Trace:
    recorded: Sequence[ev.Event]
    backend: Mapping[str, Stored] = field(default_factory=dict)
    problem: str | None = None  # why the story is cut short, and the remedy
    awaited_delay: float = LONGEST_AWAITED_DELAY  # a message due later than this is not waited for

    @cached_property
    def events(self) -> list[ev.Event]:
        return causal_order(self.recorded)

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def tasks(self) -> dict[str, ev.Published]:
        """The first message of each task id."""
        first: dict[str, ev.Published] = {}
        for message in self.of(ev.Published):
            first.setdefault(message.task_id, message)
        return first

    @cached_property
    def unsent(self) -> dict[str, str]:
        """The names, by id, of a workflow's later tasks for which no message has been sent."""
        planned = (pair for message in self.tasks.values() for pair in message.followers.items())
        return {task_id: name for task_id, name in planned if task_id not in self.tasks}

    @cached_property
    def deliveries(self) -> dict[str, Attempt]:
        """By strand, in the order received, whether or not the task then started."""
        return _deliveries(self.recorded)

    @cached_property
    def attempts(self) -> list[Attempt]:
        starts = self.of(ev.Started)
        return [self.deliveries[e.strand] for e in starts if e.strand in self.deliveries]

    @property
    def retries(self) -> list[ev.Published]:
        return [message for message in self.of(ev.Published) if message.retries]

    @property
    def swallowed_retries(self) -> list[ev.Caught]:
        return [caught for attempt in self.attempts for caught in attempt.swallowed_retries]

    def answers(self, url: str) -> list[str]:
        """What the site answered to each request for `url`."""
        return [request.answer for request in self.of(ev.Requested) if request.url == url]

    def marks(self, url: str) -> list[str]:
        return [mark.status for mark in self.of(ev.Marked) if mark.url == url]

    @property
    def result(self) -> Stored:
        """What the backend says of the first task that was sent."""
        return self.backend[next(iter(self.tasks))]

    @cached_property
    def unfinished(self) -> dict[ev.Published, Whereabouts]:
        delivered = {attempt.message for attempt in self.deliveries.values()}
        unfinished_delivery = {
            attempt.message: attempt
            for attempt in self.deliveries.values()
            if not attempt.of(ev.Finished)
        }
        # How many more times each message was put on the queue than it was taken off.
        queued = (e for e in self.recorded if isinstance(e, ev.Published | ev.Restored))
        owed = Counter(event.message for event in queued)
        for attempt in self.deliveries.values():
            owed[attempt.message.message] -= not attempt.met("requeued")
        found: dict[ev.Published, Whereabouts] = {}
        queues: list[str] | None = None
        for event in self.recorded:
            if isinstance(event, ev.WorkerStarted):
                queues = event.queues
                found = dict.fromkeys(found, Whereabouts.DISCARDED)
            elif not isinstance(event, ev.Published):
                continue
            elif event in unfinished_delivery:
                found[event] = self._whereabouts(unfinished_delivery[event])
            elif event in delivered:
                if owed[event.message] > 0:
                    found[event] = Whereabouts.QUEUED
            elif queues is not None and event.queue not in queues:
                found[event] = Whereabouts.UNCONSUMED
            else:
                found[event] = Whereabouts.QUEUED
        return found

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen soon."""
        return not {Whereabouts.QUEUED, Whereabouts.RUNNING} & set(self.unfinished.values())

    @cached_property
    def held(self) -> dict[str, str]:
        """The URL on which each waiting strand is held by the site."""
        waiting: dict[str, str] = {}
        for event in self.recorded:
            match event:
                case ev.Requested(answer="hold"):
                    waiting[event.strand] = event.url
                case ev.Released(strands=strands):
                    waiting = {s: url for s, url in waiting.items() if s not in strands}
                case ev.Ended() | ev.Finished():
                    waiting.pop(event.strand, None)
                case ev.WorkerStarted():
                    waiting.clear()
        return waiting

    def _whereabouts(self, delivery: Attempt) -> Whereabouts:
        if not delivery.of(ev.Started):
            far_off = delivery.message.delay > self.awaited_delay and delivery.of(ev.Scheduled)
            return Whereabouts.SCHEDULED if far_off else Whereabouts.QUEUED
        return Whereabouts.HELD if delivery.events[0].strand in self.held else Whereabouts.RUNNING

    def about(self, task_ids: Iterable[str]) -> "Trace":
        """The part that concerns these tasks, and every task that they sent."""
        deliveries: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.deliveries.values():
            deliveries[attempt.message.task_id].append(attempt)
        family: set[str] = set()
        todo = list(task_ids)
        while todo:
            if (task_id := todo.pop()) not in family:
                family.add(task_id)
                todo += [m.task_id for a in deliveries[task_id] for m in a.of(ev.Published)]
        inside = {event for task_id in family for a in deliveries[task_id] for event in a.events}
        strands = {event.strand for event in inside}
        messages = {event.message for event in inside if isinstance(event, ev.Received)}

        def belongs(event: ev.Event) -> bool:
            match event:
                case ev.Published() | ev.Wrote() if event.task_id in family:
                    return True
                case ev.Got(strand=ev.CALLER):
                    return not family.isdisjoint(event.task_ids)
                case ev.Restored():
                    return event.message in messages
                case ev.Released():
                    return not strands.isdisjoint(event.strands)
            return event in inside or isinstance(event, ev.WorkerStarted | ev.Synced)

        return Trace([event for event in self.recorded if belongs(event)])


def _deliveries(recorded: Sequence[ev.Event]) -> dict[str, Attempt]:
    messages = {e.message: e for e in recorded if isinstance(e, ev.Published)}
    deliveries: dict[str, Attempt] = {}
    for event in recorded:
        if isinstance(event, ev.Received) and event.message in messages:
            deliveries[event.strand] = Attempt(messages[event.message])
        if event.strand in deliveries:
            deliveries[event.strand].events.append(event)
    return deliveries
