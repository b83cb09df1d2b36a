"""Where each message is. It takes one event at a time, so that waiting for a long run is cheap."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto

from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.trace import events as ev
from retrylab.trace.roster import Roster
from retrylab.trace.unacknowledged import Unacknowledged

_RUNNING = (ev.Started, ev.Ended)


class Whereabouts(Enum):
    """Of a message that is not done with. One that is in two places is in the first of them."""

    RUNNING = auto()
    QUEUED = auto()
    PAUSED = auto()
    SCHEDULED = auto()
    DELAYED_BY_BROKER = auto()
    LEAVING = auto()
    ABANDONED = auto()
    UNCONSUMED = auto()
    ELSEWHERE = auto()
    UNROUTED = auto()
    MISSING = auto()
    LOST = auto()
    STOPPED = auto()
    DISCARDED = auto()


class MessageStates:
    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.messages: dict[str, ev.Published] = {}
        self.delivered: dict[str, str] = {}  # the message of each strand
        self.paused: dict[str, str] = {}  # the gate of each strand that is waiting at one
        self.attempts = 0
        self.stored: dict[str, str] = {}  # the last that was stored for each task id
        self.revoked: set[str] = set()
        self._state_before: dict[str, str] = {}
        self.started = ev.WorkerStarted([])
        self.workers = Roster()
        self._worker_of: dict[str, str] = {}  # by strand
        self.unacknowledged = Unacknowledged()
        self._abandoned: Counter[str] = Counter()  # by a worker that has gone, on Redis
        self._on_queue: Counter[str] = Counter()
        # For each message, the stage of each of its deliveries that is not finished.
        self._stages: dict[str, dict[str, type[ev.Event]]] = defaultdict(dict)
        self._open: dict[str, None] = {}
        self._missing: set[str] = set()
        self._lost: dict[str, Whereabouts] = {}
        self._sent_by: dict[str, list[ev.Published]] = defaultdict(list)  # by task id
        for event in events:
            self.add(event)

    def add(self, event: ev.Event) -> None:
        # A sender records its message after sending it, so a worker's events may come first.
        message = self.delivered.get(event.strand, "")
        match event:
            case ev.Published(message=message):
                self.messages[message] = event
                self._sent_by[event.task_id].append(event)
                self._on_queue[message] += 1
            case ev.Restored(message=message):
                self._put_back(event)
            case ev.Answered(message=message, how="requeued"):
                self._on_queue[message] += 1
            case ev.Received(message=message):
                self.delivered[event.strand] = message
                self._worker_of[event.strand] = event.worker
                self._on_queue[message] -= 1
                self._stages[message][event.strand] = ev.Received
                self._lost.pop(message, None)
                self._missing.discard(message)
            case ev.Missed(message=message):
                self._missing.add(message)
            case ev.Scheduled() if self._stages[message].get(event.strand) is ev.Received:
                self._stages[message][event.strand] = ev.Scheduled
            case ev.Due() if event.strand in self._stages[message]:
                self._stages[message][event.strand] = ev.Due
            case ev.Started() | ev.Ended(within="") if event.strand in self._stages[message]:
                self.attempts += isinstance(event, ev.Started)
                self._stages[message][event.strand] = type(event)
                self.paused.pop(event.strand, None)
            case ev.Finished():
                self._stages[message].pop(event.strand, None)
                self.paused.pop(event.strand, None)
            case ev.Paused(gate=gate):
                self.paused[event.strand] = gate
            case ev.Released(strands=strands):
                self.paused = {s: gate for s, gate in self.paused.items() if s not in strands}
            case ev.Intervened(kind="cancelled") if event.strand not in self.unacknowledged.taken:
                if self._stages[message].get(event.strand) is not ev.Ended:
                    self._lost[message] = Whereabouts.LOST
            case ev.WorkerStarted():
                self.started = event
                self._lose_all()
            case ev.Consuming():  # perhaps from the queue that they are on
                self._missing.clear()
            case ev.WorkerEnded():
                self._outlive(event.worker)
            case ev.Wrote(task_id=task_id):
                self._state_before[task_id] = self.stored.get(task_id, "PENDING")
                self.stored[task_id] = event.state
            case ev.NotStored(task_id=task_id):
                self.stored[task_id] = self._state_before.get(task_id, "PENDING")
            case ev.Forgot(task_id=task_id):
                self.stored.pop(task_id, None)
            case ev.Revoked(task_id=task_id):
                self.revoked.add(task_id)
        self.workers.add(event)
        self.unacknowledged.add(event)
        self._open_or_close(message)

    def _open_or_close(self, message: str) -> None:
        somewhere = self._on_queue[message] > 0 or self._stages[message] or self._abandoned[message]
        if message in self.messages and somewhere:
            self._open[message] = None
        else:
            self._open.pop(message, None)

    def _put_back(self, event: ev.Restored) -> None:
        message = event.message
        self._on_queue[message] += 1
        if not event.overdue:  # a worker that reconnects forgets what it has not started
            self._stages[message] = {
                strand: stage
                for strand, stage in self._stages[message].items()
                if stage in _RUNNING or self._worker_of[strand] != event.worker
            }
        elif self._abandoned[message] and not isinstance(event, ev.Copied):
            self._abandoned[message] -= 1

    def _outlive(self, worker: str) -> None:
        for strand, stage in self.deliveries_of(worker).items():
            message = self.delivered[strand]
            del self._stages[message][strand]
            self.paused.pop(strand, None)
            if stage is ev.Started and strand not in self.unacknowledged.taken:
                self._lost[message] = Whereabouts.LOST
            self._open_or_close(message)
        for taken in self.unacknowledged.of(worker):
            (self._on_queue if taken.from_rabbitmq else self._abandoned)[taken.message] += 1
            self._open_or_close(taken.message)

    def deliveries_of(self, worker: str) -> dict[str, type[ev.Event]]:
        """The stage of each strand that it has not finished."""
        stages = (pair for message in self._open for pair in self._stages[message].items())
        return {strand: stage for strand, stage in stages if self._worker_of[strand] == worker}

    def _lose_all(self) -> None:
        for message in self._open:
            stages = set(self._stages.pop(message, {}).values())
            if ev.Started in stages:
                self._lost[message] = Whereabouts.STOPPED
            elif message in self._missing:
                self._lost[message] = Whereabouts.MISSING
            elif self._on_queue[message] > 0 or stages != {ev.Ended}:
                self._lost[message] = Whereabouts.DISCARDED
            del self._on_queue[message]
        self._open.clear()
        self._abandoned.clear()
        self.paused.clear()
        self.revoked.clear()

    def unfinished(self, awaited_delay: float) -> dict[str, Whereabouts]:
        return self._lost | {m: self._whereabouts(m, awaited_delay) for m in self._open}

    def settled(
        self, task_ids: Collection[str] | None = None, awaited_delay: float = LONGEST_AWAITED_DELAY
    ) -> bool:
        """Whether nothing more will happen soon to these tasks, or to any that they sent."""
        if self.interrupted or self.a_worker_is_ending:
            return False
        moving = (
            self.messages[message].task_id
            for message in reversed(self._open)
            if self._whereabouts(message, awaited_delay)
            in (Whereabouts.RUNNING, Whereabouts.QUEUED)
        )
        if task_ids is None:
            return next(moving, None) is None
        return not any(ancestor in task_ids for ancestor in self._ancestors(moving))

    @property
    def a_worker_is_ending(self) -> bool:
        """A warm shutdown does not end while one of its tasks waits for the caller."""
        waiting = {self._worker_of.get(strand) for strand in self.paused}
        leaving = self.workers.leaving.items()
        return any(how not in ("warm", "timed out") or name not in waiting for name, how in leaving)

    def is_on_offer(self, task_ids: Collection[str]) -> bool:
        """Whether a message of one of these tasks is on a queue that a worker reads."""
        return any(
            self._on_queue[sent.message] > 0 and self._on_the_broker(sent) is Whereabouts.QUEUED
            for task_id in task_ids
            for sent in self._sent_by[task_id]
        )

    @property
    def expected(self) -> list[ev.Published]:
        """The messages that a worker should be about to take, if it has nothing else to do."""
        if self.running or self.workers.leaving or not self.workers.reading:
            return []
        queued = (self.messages[message] for message in self._open if self._on_queue[message] > 0)
        return [
            sent
            for sent in queued
            if sent.broker
            and not sent.waits_in_broker
            and self._on_the_broker(sent) is Whereabouts.QUEUED
        ]

    @property
    def interrupted(self) -> list[str]:
        """The strands that a crash test has paused, and will let go on."""
        return [strand for strand, gate in self.paused.items() if gate == ev.CRASH_TEST]

    @property
    def is_idle(self) -> bool:
        """Nothing is running or ready to run, though it may be paused or not yet due."""
        busy = (Whereabouts.RUNNING, Whereabouts.QUEUED)
        return not any(self._whereabouts(message, -1) in busy for message in reversed(self._open))

    @property
    def waits_only_for_time(self) -> bool:
        return (
            self.is_idle
            and not (self.interrupted or self.a_worker_is_ending)
            and any(map(self._a_worker_waits_for, self._open))
        )

    def _a_worker_waits_for(self, message: str) -> bool:
        """For its delay to pass, or for its visibility timeout."""
        return bool(self._abandoned[message] and self._will_be_restored(message)) or any(
            stage is ev.Scheduled and self._worker_of[strand] not in self.workers.leaving
            for strand, stage in self._stages[message].items()
        )

    def _will_be_restored(self, message: str) -> bool:
        return bool(self.workers.on(self.messages[message].broker))

    def _ancestors(self, task_ids: Iterable[str]) -> Iterator[str]:
        """These tasks, those that sent them, and so on."""
        seen = set()
        for start in task_ids:
            todo = [start]
            while todo:
                if (task_id := todo.pop()) not in seen:
                    seen.add(task_id)
                    yield task_id
                    todo += (
                        each for sent in self._sent_by[task_id] for each in self._parents(sent)
                    )

    def _parents(self, sent: ev.Published) -> list[str]:
        sender = self.messages.get(self.delivered.get(sent.strand, ""))
        return [*sent.polls, sender.task_id] if sender else sent.polls

    def family(self, task_ids: Iterable[str]) -> set[str]:
        """These tasks, those that they sent, and so on."""
        children = defaultdict(list)
        for sent in self.messages.values():
            for parent in self._parents(sent):
                children[parent].append(sent.task_id)
        found: set[str] = set()
        todo = list(task_ids)
        while todo:
            if (task_id := todo.pop()) not in found:
                found.add(task_id)
                todo += children[task_id]
        return found

    @property
    def running(self) -> set[str]:
        """The strands whose task has started, and that the worker is not done with."""
        stages = (pair for message in self._open for pair in self._stages[message].items())
        return {strand for strand, stage in stages if stage in _RUNNING}

    @property
    def open_messages(self) -> int:
        return len(self._open)

    def knows(self, task_id: str) -> bool:
        return bool(self._sent_by.get(task_id))

    def _whereabouts(self, message: str, awaited_delay: float) -> Whereabouts:
        sent = self.messages[message]
        places = []
        if self._on_queue[message] > 0:
            place = self._on_the_broker(sent)
            # The lab cannot skip the broker's own clock.
            longest = LONGEST_AWAITED_DELAY if math.isinf(awaited_delay) else awaited_delay
            is_delayed = place is Whereabouts.QUEUED and sent.waits_in_broker
            places.append(
                Whereabouts.DELAYED_BY_BROKER if is_delayed and sent.delay > longest else place
            )
        if self._abandoned[message]:
            is_awaited = math.isinf(awaited_delay) and self._will_be_restored(message)
            places.append(Whereabouts.QUEUED if is_awaited else Whereabouts.ABANDONED)
        for strand, stage in self._stages[message].items():
            if stage in _RUNNING:
                places.append(Whereabouts.PAUSED if strand in self.paused else Whereabouts.RUNNING)
            elif self._worker_of[strand] in self.workers.leaving:
                places.append(Whereabouts.LEAVING)
            elif stage is ev.Scheduled and sent.delay > awaited_delay:
                places.append(Whereabouts.SCHEDULED)
            else:
                places.append(Whereabouts.QUEUED)
        return min(places, key=lambda place: place.value)

    def _on_the_broker(self, sent: ev.Published) -> Whereabouts:
        if sent.queue is None:
            return Whereabouts.UNROUTED
        if sent.message in self._missing:
            return Whereabouts.MISSING
        if not self.workers.is_known:
            return Whereabouts.QUEUED
        readers = self.workers.on(sent.broker)
        if self.workers.reading and not readers:
            return Whereabouts.ELSEWHERE
        reads_any = not sent.queue or self.started.follows_routes
        if any(reads_any or sent.queue in reader.queues for reader in readers):
            return Whereabouts.QUEUED
        return Whereabouts.UNCONSUMED
