"""A trace: the events of one run, and the questions that drawing and grading ask of them."""

import copy
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt, E
from retrylab.trace.causality import causal_order
from retrylab.trace.corrections import corrected
from retrylab.trace.message_states import Location, MessageStates


@dataclass(frozen=True)
class Stored:
    """What a fresh handle reads from the result backend. With no `state`, `note` says why."""

    state: str = ""
    value: str = ""
    note: str = ""
    is_unreadable: bool = False  # reading the backend raised an error

    def __str__(self) -> str:
        held = f"{self.state} {self.value}".strip()
        return f"{held} ({self.note})" if held and self.note else held or self.note


@dataclass(frozen=True)
class Trace:
    recorded: Sequence[ev.Event]
    backend: Mapping[str, Stored] = field(default_factory=dict)
    problem: str | None = None  # why the story is cut short, and the remedy
    awaited_delay: float = LONGEST_AWAITED_DELAY  # a message due later than this is not waited for
    left_to_others: Collection[str] = ()  # the ids of later tasks that tasks outside it may send

    @cached_property
    def _corrected(self) -> list[ev.Event]:
        return corrected(self.recorded)

    @cached_property
    def states(self) -> MessageStates:
        """Where the messages are at the end of the trace."""
        states = MessageStates()
        for event in self._corrected:
            states.apply(event)
        return states

    @cached_property
    def events(self) -> list[ev.Event]:
        """The events in causal order."""
        return causal_order(self._corrected)

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def tasks(self) -> dict[str, ev.Published]:
        """The first message of each task id."""
        first: dict[str, ev.Published] = {}
        for message in self.of(ev.Published):
            first.setdefault(message.task_id, message)
        return first

    @property
    def messages(self) -> Mapping[str, ev.Published]:
        return self.states.messages

    @cached_property
    def unsent(self) -> dict[str, str]:
        """The names, by id, of a workflow's later tasks for which no message has been sent."""
        planned = (pair for message in self.tasks.values() for pair in message.followers.items())
        ids = {*self.tasks, *self.left_to_others}
        return {task_id: name for task_id, name in planned if task_id not in ids}

    @cached_property
    def deliveries(self) -> dict[str, Attempt]:
        """Every delivery by strand, in the order received, whether or not its task started."""
        messages = self.states.messages
        deliveries: dict[str, Attempt] = {}
        for event in self._corrected:
            if isinstance(event, ev.Received) and event.message in messages:
                deliveries[event.strand] = Attempt(messages[event.message], [])
            if event.strand in deliveries:
                deliveries[event.strand].events.append(event)
        return deliveries

    @cached_property
    def attempts(self) -> list[Attempt]:
        starts = self.of(ev.Started)
        return [self.deliveries[e.strand] for e in starts if e.strand in self.deliveries]

    @property
    def task_starts(self) -> int:
        """The number of attempts, apart from Celery's own polling of a chord."""
        return sum(not attempt.message.polls for attempt in self.attempts)

    @property
    def retries(self) -> list[ev.Published]:
        return [message for message in self.of(ev.Published) if message.retries]

    @cached_property
    def skipped_waits(self) -> dict[str, float]:
        """By strand, the seconds of a message's delay that the lab skipped."""
        return {e.strand: e.skipped for e in self._corrected if isinstance(e, ev.Due) and e.skipped}

    @cached_property
    def skipped_timeouts(self) -> dict[ev.Restored, float]:
        """For a message that its worker left behind, the seconds skipped until a scan found it."""
        found: dict[float, tuple[ev.Restored, float]] = {}  # one for each scan
        skipped, left_at = 0.0, {}
        for event in self._corrected:
            if isinstance(event, ev.Skipped):
                skipped += event.seconds
            elif isinstance(event, ev.Orphaned) and event.strand in self.deliveries:
                left_at[self.deliveries[event.strand].message.message] = skipped
            elif isinstance(event, ev.Restored) and event.message in left_at:
                found.setdefault(skipped, (event, skipped - left_at.pop(event.message)))
        return {restored: seconds for restored, seconds in found.values() if seconds}

    @cached_property
    def worker_changes(self) -> list[ev.Event]:
        """The changes to workers during this story, and the rest of any shutdown begun in it."""
        events = self._corrected
        if not any(isinstance(event, ev.WorkerChange) for event in events):
            return []
        its_own = [
            index
            for index, event in enumerate(events)
            if isinstance(event, ev.Published | ev.Restored) or event.strand in self.deliveries
        ]
        if not its_own:
            return []
        after = events[its_own[-1] + 1 :]
        after = list(itertools.takewhile(lambda e: not isinstance(e, ev.WorkerStarted), after))
        during = [*events[its_own[0] : its_own[-1] + 1], *(after if self.unfinished else ())]
        found: list[ev.Event] = [e for e in during if isinstance(e, ev.WorkerChange)]
        leaving = {e.to for e in during if isinstance(e, ev.Signalled)}
        leaving |= {e.worker for e in during if isinstance(e, ev.Restored) and e.consumer_timeout}
        # A write on a connection that an earlier outage ended can take a solo worker with it.
        failed = {w.worker for w in self.of(ev.Wrote) if w.error and w not in self.refused_writes}
        leaving |= failed & {e.worker for e in after if isinstance(e, ev.WorkerEnded) and e.error}
        leaving -= {e.worker for e in during if isinstance(e, ev.WorkerEnded)}
        if self.outages:  # which can end a worker just after its last task
            leaving |= {e.worker for e in after if isinstance(e, ev.WorkerEnded) and e.error}
        for event in () if self.unfinished else after:
            if isinstance(event, ev.WorkerChange) and ev.worker_concerned(event) in leaving:
                found.append(event)
            if isinstance(event, ev.WorkerEnded):
                leaving.discard(event.worker)
        return found

    @cached_property
    def outages(self) -> list[ev.Event]:
        """The events of each outage that was not over before the first message."""
        found: list[ev.Event] = []
        has_begun = False
        for event in self.events:
            has_begun |= isinstance(event, ev.Published)
            if isinstance(event, ev.ServerBack) and not has_begun:
                found.clear()
            elif isinstance(event, ev.Outage | ev.Stalled):
                found.append(event)
        return found

    @cached_property
    def refused_writes(self) -> list[ev.Wrote]:
        """The writes that failed while the result backend was down."""
        found, is_down = [], False
        for event in self.events:
            if isinstance(event, ev.Outage) and "backend" in event.roles:
                is_down = isinstance(event, ev.ServerStopped)
            elif is_down and isinstance(event, ev.Wrote) and event.error:
                found.append(event)
        return found

    @cached_property
    def endangered_replies(self) -> set[str]:
        """The ids of tasks whose rpc:// result is unread, and whose reply queue met an outage."""
        sent, replied, exposed = set[str](), set[str](), set[str]()
        for event in self.events if self.outages else ():
            match event:
                case ev.Published():
                    sent.add(event.task_id)
                case ev.Wrote(as_reply=True, stored=True) if event.state in ev.READY_STATES:
                    replied.add(event.task_id)
                case ev.ServerBack(server="RabbitMQ"):  # the queue goes, so later replies do too
                    exposed |= sent
                case ev.ServerBack(is_empty=True) if "broker" in event.roles:
                    exposed |= replied
        read = {e.task_id for e in self.of(ev.Read) if not e.state or e.state in ev.READY_STATES}
        return (exposed & replied) - read

    @cached_property
    def resets(self) -> list[ev.Event]:
        """The starts of a fresh worker that fall within this story."""
        marks = [e for e in self._corrected if isinstance(e, ev.Published | ev.WorkerStarted)]
        sent = [index for index, event in enumerate(marks) if isinstance(event, ev.Published)]
        during = marks[sent[0] : None if self.unfinished else sent[-1]] if sent else []
        return [event for event in during if isinstance(event, ev.WorkerStarted)]

    @cached_property
    def workers(self) -> list[str]:
        """The names of the workers that have a part in the story, in the order of their starts."""
        names = {attempt.worker for attempt in self.deliveries.values()}
        # Every worker that hears of a revoke writes, whether or not it has the message.
        names |= {write.worker for write in self.of(ev.Wrote) if write.strand == ev.WORKER}
        names |= {ev.worker_concerned(change) for change in self.worker_changes}
        starts = (e.worker for e in self.recorded if isinstance(e, ev.Ready | ev.Received))
        return [name for name in dict.fromkeys(starts) if name in names]

    def processes_of(self, worker: str) -> int:
        """Return the number of processes in a worker's prefork pool, or 0 for another pool."""
        return self._pools.get(worker, 0)

    @cached_property
    def _pools(self) -> dict[str, int]:
        """The size of each worker's pool, ignoring any later worker of the same name."""
        last = {attempt.worker: attempt.events[0].at for attempt in self.deliveries.values()}
        started = (event for event in self.recorded if isinstance(event, ev.Ready))
        return {e.worker: e.processes for e in started if e.at <= last.get(e.worker, e.at)}

    @property
    def skipped_seconds(self) -> float:
        return sum(event.seconds for event in self.recorded if isinstance(event, ev.Skipped))

    @property
    def swallowed_retries(self) -> list[ev.Caught]:
        return [caught for attempt in self.attempts for caught in attempt.swallowed_retries]

    @cached_property
    def errors(self) -> dict[str, str]:
        """By task id, the exception or the kill that ended its last attempt."""
        last = {attempt.message.task_id: attempt.error for attempt in self.attempts}
        # A task can store a FAILURE itself, and raise Ignore to keep it there.
        stored = {w.task_id: w for w in self.of(ev.Wrote) if w.stored and w.task_id in last}
        failures = {task_id: w.value for task_id, w in stored.items() if w.state == "FAILURE"}
        return failures | {task_id: error for task_id, error in last.items() if error}

    @property
    def result(self) -> Stored:
        """What the backend says of the first task that was sent."""
        return self.backend[next(iter(self.tasks))]

    @cached_property
    def unfinished(self) -> dict[ev.Published, Location]:
        """The location of each message that has not run to its end."""
        places = self.states.unfinished(self.awaited_delay)
        return {
            sent: places[sent.message] for sent in self.of(ev.Published) if sent.message in places
        }

    @property
    def paused(self) -> dict[str, str]:
        """The barrier at which each paused strand waits."""
        return self.states.paused

    def with_backend(self, backend: Mapping[str, Stored]) -> "Trace":
        """Return a copy with this backend. It keeps the cached properties, which do not use it."""
        trace = copy.copy(self)
        object.__setattr__(trace, "backend", backend)
        return trace

    def about(self, task_ids: Iterable[str]) -> "Trace":
        """Return the part that concerns these tasks, and every task that they sent."""
        states = MessageStates(self.recorded)
        family = states.family(task_ids)
        messages = {m for m, sent in states.messages.items() if sent.task_id in family}
        strands = {d.strand for d in states.deliveries.values() if d.message in messages}
        transactions = {each for m in messages for each in states.messages[m].transactions}
        theirs = [index for index, event in enumerate(self.recorded) if event.strand in strands]
        meanwhile = set(self.recorded[theirs[0] : theirs[-1]] if theirs else ())

        def belongs(event: ev.Event) -> bool:
            if event.strand in strands:
                return True
            match event:
                case ev.Published() | ev.Revoked() | ev.Forgot():
                    return event.task_id in family
                case ev.Wrote() | ev.NotStored() | ev.ReadBack():
                    return event.task_id in family
                case ev.Got() | ev.Waiting():
                    return event.strand == ev.CALLER and not family.isdisjoint(event.task_ids)
                case ev.Restored():
                    return event.message in messages
                case ev.Released():
                    return not strands.isdisjoint(event.strands)
                case ev.DatabaseChange():
                    return event.transaction in transactions
                case ev.Noted():
                    return event.strand == ev.WORKER
                case ev.Skipped():
                    return event in meanwhile
            # The rest of what the caller does is not drawn, and only orders what is.
            return event.strand == ev.CALLER or isinstance(event, ev.Consuming | ev.WorkerChange)

        # A chord's body is not this part's to account for, if the rest of its header may send it.
        others = (sent for sent in states.messages.values() if sent.task_id not in family)
        planned = {task_id for sent in others for task_id in sent.followers}
        own = family.union(*(states.messages[message].followers for message in messages))
        return replace(
            self,
            recorded=[event for event in self.recorded if belongs(event)],
            backend={task_id: each for task_id, each in self.backend.items() if task_id in own},
            left_to_others={each for each in planned if states.open_messages or states.knows(each)},
        )
