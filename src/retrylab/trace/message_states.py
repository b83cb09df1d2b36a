"""The one model of where each message is. Waits, timelines and replays all read it.

It is updated one event at a time, so that waiting for a long run is cheap.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from enum import IntEnum, auto

from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.trace import events as ev
from retrylab.trace.delivery import DeliveryState, Stage
from retrylab.trace.worker_states import WorkerStates

POLLS_SHOWN = 3  # of a chord whose header has not finished, before the rest are passed over


class Location(IntEnum):
    """Where an unfinished message is. If it has copies in several places, the first one counts."""

    RUNNING = auto()
    QUEUED = auto()
    RATE_LIMITED = auto()
    PAUSED = auto()
    STALLED = auto()
    HELD_UP = auto()
    BROKER_DOWN = auto()
    SCHEDULED = auto()
    DELAYED_BY_BROKER = auto()
    LEAVING = auto()
    ABANDONED = auto()
    UNCONSUMED = auto()
    ELSEWHERE = auto()
    UNROUTED = auto()
    MISSING = auto()
    LOST = auto()
    WIPED = auto()
    STOPPED = auto()
    DISCARDED = auto()


class MessageStates:
    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.messages: dict[str, ev.Published] = {}
        self.deliveries: dict[str, DeliveryState] = {}  # by strand, in the order received
        self.paused: dict[str, str] = {}  # the barrier at which each paused strand waits
        self.missing: set[str] = set()  # messages that the broker turned out not to have
        self.outage: ev.ServerStopped | None = None
        self.stalled: set[str] = set()  # the strands that wait for the outage's end
        self.attempts = 0
        self.stored: dict[str, str] = {}  # the last state stored for each task id
        self.failed: set[str] = set()  # the ids whose stored state makes `get()` raise
        self.revoked: set[str] = set()
        self.started = ev.WorkerStarted([])
        self.workers = WorkerStates()
        self._state_before: dict[str, str] = {}
        # A sender records a message after sending it, so a count can be below zero for a while.
        self._on_queue: Counter[str] = Counter()
        self._deliveries_of: dict[str, list[DeliveryState]] = defaultdict(list)  # by message
        self._open: dict[str, None] = {}  # the messages that a broker or a worker still has
        # Each open message is in one of these, so that a wait need not look at all of them.
        self._held: dict[str, None] = {}  # a worker keeps it for later, and there is no other copy
        self._untaken: dict[str, None] = {}  # it is only on a queue
        self._in_motion: dict[str, None] = {}
        self._polls: set[str] = set()  # the held messages that poll a chord's header
        self._lost: dict[str, Location] = {}
        self._dropped: dict[str, str] = {}  # by task id, how the lab itself ended its last message
        self._sent_as: dict[str, list[ev.Published]] = defaultdict(list)  # by task id
        for event in events:
            self.add(event)

    def add(self, event: ev.Event) -> list[ev.Event]:
        """Apply a recorded event. Return it, followed by the unrecorded events that it implies."""
        implied: Iterable[ev.Event] = ()
        if isinstance(event, ev.WorkerEnded):
            implied = self._left_behind(event)
        elif isinstance(event, ev.Consuming) and event.worker in self.workers.cut_off:
            kept = (d for d in self._waiting_in(event.worker) if d.is_unacknowledged)
            implied = (ev.Orphaned(False, True, strand=delivery.strand) for delivery in kept)
        events = [event, *(replace(each, at=event.at, worker=event.worker) for each in implied)]
        for each in events:
            self.apply(each)
        return events

    def _left_behind(self, ended: ev.WorkerEnded) -> Iterator[ev.Event]:
        """Yield the deliveries that a worker's end orphans, and RabbitMQ's return of each."""
        for delivery in dict.fromkeys([*self._active(), *self.deliveries.values()]):
            if delivery.worker != ended.worker or delivery.stage is Stage.ORPHANED:
                continue
            was_running = delivery.stage is Stage.STARTED
            unacknowledged = delivery.is_unacknowledged
            if was_running or unacknowledged:
                yield ev.Orphaned(was_running, unacknowledged, strand=delivery.strand)
            if unacknowledged and delivery.from_rabbitmq:
                yield ev.Restored(delivery.message, overdue=False, strand=ev.WORKER)

    def apply(self, event: ev.Event) -> None:
        """Apply one event, from a sequence that already has the implied events in it."""
        delivery = self.deliveries.get(event.strand)
        message = delivery.message if delivery else ""
        match event:
            case ev.Published(message=message):
                self.messages[message] = event
                self._sent_as[event.task_id].append(event)
                self._count(message, +1)
            case ev.Copied(message=message):
                self._count(message, +1)
            case ev.Restored(message=message):
                self._restore(event)
            case ev.PoolDone(raised=True) if delivery and delivery.is_active:
                pool = self.workers.started.get(delivery.worker)
                if pool and pool.is_solo:  # the error goes on, and makes it reconnect or exit
                    delivery.was_dropped_by_solo_pool = True
                elif pool and not pool.processes:
                    delivery.stage = Stage.FINISHED
            case ev.AckFailed(requeue=True) if delivery and self._on_queue[message] > 0:
                self._count(message, -1)
            case ev.Answered(how="requeued") if delivery:
                self._requeue(delivery)
            case ev.Received(message=message):
                self._receive(event)
            case ev.Missed(message=message):
                self.missing.add(message)
            case ev.Started() | ev.Ended(within="") | ev.Finished() if delivery:
                self.attempts += isinstance(event, ev.Started)
                if isinstance(event, ev.Started) and delivery.stage is Stage.RETURNED:
                    self._lost.pop(message, None)
                self.paused.pop(event.strand, None)
                self.stalled.discard(event.strand)
            case ev.Stalled() if delivery and self.outage:
                self.stalled.add(event.strand)
            case ev.ServerStopped():
                self.outage = event
            case ev.ServerBack():
                self.outage = None
                self.stalled.clear()
                if event.is_empty and "broker" in event.roles:
                    self._wipe()
            case ev.Paused(barrier=barrier):
                self.paused[event.strand] = barrier
            case ev.Released(strands=strands):
                self.paused = {s: at for s, at in self.paused.items() if s not in strands}
            case ev.Intervened(kind="cancelled") if delivery:
                if not delivery.is_unacknowledged and delivery.stage is not Stage.ENDED:
                    self._lost[message] = Location.LOST
            case ev.Intervened(kind="lab limit") if message in self.messages:
                self._dropped[self.messages[message].task_id] = event.description
            case ev.WorkerStarted():
                self.started = event
                self._discard_all()
            case ev.Consuming():  # perhaps from the queue that the missing messages are on
                self.missing.clear()
                if event.reconnected:
                    self._forget_waiting_in(event.worker)
            case ev.WorkerEnded():
                self._orphan_deliveries_of(event.worker)
            case ev.Wrote(task_id=task_id):
                self._state_before[task_id] = self.stored.get(task_id, "PENDING")
                self._store(task_id, event.state)
            case ev.NotStored(task_id=task_id):
                self._store(task_id, self._state_before.get(task_id, "PENDING"))
            case ev.Forgot(task_id=task_id):
                self._store(task_id, "PENDING")
            case ev.Revoked(task_id=task_id):
                self.revoked.add(task_id)
        if delivery:
            delivery.apply(event)
        self.workers.add(event)
        self._open_or_close(message)
        if self.broker_is_down and isinstance(event, ev.ServerStopped | ev.PoolDone):
            self._finish_unheard()

    @property
    def broker_is_down(self) -> bool:
        return bool(self.outage and "broker" in self.outage.roles)

    @property
    def free_workers(self) -> list[str]:
        """The workers whose main thread is not running a task, as it does on the solo pool."""
        running = (self.deliveries[strand] for strand in self.running)
        busy = {delivery.worker for delivery in running if not delivery.has_left_the_pool}
        busy &= {name for name, start in self.workers.started.items() if start.is_solo}
        return [name for name in self.workers.reading if name not in busy]

    @property
    def outage_is_unnoticed(self) -> bool:
        """Whether a worker is about to find that the broker is down."""
        unaware = self.broker_is_down and self.workers.cut_off - self.workers.stalled
        return bool(unaware and unaware.intersection(self.free_workers))

    def _finish_unheard(self) -> None:
        """Finish what has run, since a main process that is reconnecting hears nothing."""
        for delivery in list(self._active()):
            if delivery.has_left_the_pool and not delivery.is_unacknowledged:
                delivery.stage = Stage.FINISHED
                self._open_or_close(delivery.message)

    def _wipe(self) -> None:
        """Lose every message that the broker had. An attempt that has started goes on."""
        for message in list(self._open):
            deliveries = self._deliveries_of[message]
            if not any(each.is_running or each.has_left_the_pool for each in deliveries):
                self._lost[message] = Location.WIPED
            del self._on_queue[message]
            for delivery in deliveries:
                delivery.is_unacknowledged = False
                if delivery.is_waiting:
                    delivery.stage = Stage.RETURNED
            self._open_or_close(message)

    def _store(self, task_id: str, state: str) -> None:
        self.stored[task_id] = state
        (self.failed.add if state in ("FAILURE", "REVOKED") else self.failed.discard)(task_id)

    def _count(self, message: str, change: int) -> None:
        self._on_queue[message] += change
        if not self._on_queue[message]:  # so that it joins the back of the queue next time
            del self._on_queue[message]

    def _open_or_close(self, message: str) -> None:
        if not (sent := self.messages.get(message)):
            return
        stages = {d.stage for d in self._deliveries_of[message] if d.is_active or d.is_abandoned}
        is_queued = self._on_queue[message] > 0
        is_held = stages == {Stage.SCHEDULED} and not is_queued
        for index, belongs in (
            (self._open, stages or is_queued),
            (self._held, is_held),
            (self._untaken, is_queued and not stages),
            (self._in_motion, stages and not is_held),
        ):
            if belongs:
                index[message] = None
            else:
                index.pop(message, None)
        (self._polls.add if is_held and sent.polls else self._polls.discard)(message)

    def _receive(self, event: ev.Received) -> None:
        delivery = DeliveryState(event.strand, event.message, event.worker, event.from_rabbitmq)
        self.deliveries[event.strand] = delivery
        self._deliveries_of[event.message].append(delivery)
        self._count(event.message, -1)
        self._lost.pop(event.message, None)
        self.missing.discard(event.message)

    def _restore(self, event: ev.Restored) -> None:
        self._count(event.message, +1)
        for delivery in self._deliveries_of[event.message]:
            delivery.was_overtaken |= delivery.is_waiting
            # A scan finds any worker's message, and does not tell that worker.
            if event.overdue or delivery.is_abandoned:
                delivery.is_unacknowledged = False
            elif delivery.worker == event.worker:
                if delivery.is_unacknowledged:
                    delivery.is_unacknowledged, delivery.returned_by = False, event
                if delivery.is_waiting:  # a worker that reconnects forgets what it has not started
                    delivery.stage = Stage.RETURNED

    def _requeue(self, delivery: DeliveryState) -> None:
        """Put a rejected message back on the queue, if the broker still has it."""
        # On Redis, all the deliveries of a message share one delivery tag.
        sharing = [] if delivery.from_rabbitmq else self._deliveries_of[delivery.message]
        if kept := next((each for each in (delivery, *sharing) if each.is_unacknowledged), None):
            kept.is_unacknowledged = False
            self._count(delivery.message, +1)

    def _forget_waiting_in(self, worker: str) -> None:
        """Lose what a worker held as its connection closed, and did not put back on the queue."""
        for delivery in self._waiting_in(worker):
            is_kept = delivery.is_unacknowledged and worker in self.workers.cut_off  # by Redis
            if delivery.is_unacknowledged and not is_kept:
                self._lost[delivery.message] = Location.MISSING
            delivery.was_overtaken |= is_kept
            delivery.stage = Stage.ORPHANED if is_kept else Stage.RETURNED
            self._open_or_close(delivery.message)
        for delivery in list(self._active()):
            if delivery.worker == worker and delivery.was_dropped_by_solo_pool:
                delivery.stage = Stage.FINISHED
                self._open_or_close(delivery.message)

    def _waiting_in(self, worker: str) -> list[DeliveryState]:
        """Return the messages from Redis that a worker holds, and has not started."""
        return [
            d for d in self._active() if d.worker == worker and d.is_waiting and not d.from_rabbitmq
        ]

    def _orphan_deliveries_of(self, worker: str) -> None:
        for delivery in self.deliveries.values():
            if delivery.worker == worker and (delivery.is_active or delivery.is_unacknowledged):
                if delivery.stage is Stage.STARTED and not delivery.is_unacknowledged:
                    self._lost[delivery.message] = Location.LOST
                delivery.was_overtaken |= delivery.is_waiting and delivery.is_unacknowledged
                delivery.stage = Stage.ORPHANED
                self.paused.pop(delivery.strand, None)
                self._open_or_close(delivery.message)

    def _discard_all(self) -> None:
        for message in self._open:
            stages = {each.stage for each in self._deliveries_of[message] if each.is_active}
            if Stage.STARTED in stages:
                self._lost[message] = Location.STOPPED
            elif message in self.missing:
                self._lost[message] = Location.MISSING
            elif self._on_queue[message] > 0 or stages != {Stage.ENDED}:
                self._lost[message] = Location.DISCARDED
            if self._lost.get(message) in (Location.STOPPED, Location.DISCARDED):
                why = "the lab discarded its message when the worker was replaced"
                self._dropped[self.messages[message].task_id] = why
            del self._on_queue[message]
        for delivery in self.deliveries.values():
            delivery.is_unacknowledged = False
            if delivery.is_active:
                delivery.stage = Stage.DISCARDED
        for message in list(self._open):
            self._open_or_close(message)
        self.paused.clear()
        self.stalled.clear()
        self.revoked.clear()

    def _active(self) -> Iterator[DeliveryState]:
        return (d for message in self._open for d in self._deliveries_of[message] if d.is_active)

    @property
    def queued(self) -> list[ev.Published]:
        """The messages that are on a queue, oldest first, with one entry for each copy."""
        sent = (self.messages[m] for m in self._on_queue.elements() if m in self.messages)
        return [message for message in sent if message.queue is not None]

    @property
    def running(self) -> set[str]:
        """The strands whose task has started, and that the worker has not finished with."""
        deliveries = (d for message in self._in_motion for d in self._deliveries_of[message])
        return {delivery.strand for delivery in deliveries if delivery.is_running}

    @property
    def interrupted(self) -> list[str]:
        """The strands that a crash test has paused."""
        return [strand for strand, barrier in self.paused.items() if barrier == ev.CRASH_TEST]

    @property
    def open_messages(self) -> int:
        return len(self._open)

    @property
    def backlog(self) -> int:
        """The number of messages that are queued or running."""
        return len(self._open) - len(self._held)

    def deliveries_of(self, message: str) -> list[DeliveryState]:
        return self._deliveries_of[message]

    def knows(self, task_id: str) -> bool:
        return bool(self._sent_as.get(task_id))

    def unfinished(self, awaited_delay: float) -> dict[str, Location]:
        """Return the location of each message that has not run to its end."""
        return self._lost | {m: self._location(m, awaited_delay) for m in self._open}

    def _location(self, message: str, awaited_delay: float) -> Location:
        sent = self.messages[message]
        places = []
        if self._on_queue[message] > 0:
            place = self._location_on_broker(sent)
            # The lab cannot skip the broker's own clock.
            longest = LONGEST_AWAITED_DELAY if math.isinf(awaited_delay) else awaited_delay
            is_delayed = place is Location.QUEUED and sent.waits_in_broker and sent.delay > longest
            places.append(Location.DELAYED_BY_BROKER if is_delayed else place)
        for delivery in self._deliveries_of[message]:
            if delivery.is_abandoned:
                is_awaited = math.isinf(awaited_delay) and self.workers.on(sent.broker)
                places.append(Location.QUEUED if is_awaited else Location.ABANDONED)
            elif delivery.is_running:
                places.append(self._location_of_attempt(delivery))
            elif delivery.is_waiting and delivery.worker in self.workers.leaving:
                places.append(Location.LEAVING)
            elif delivery.is_waiting:
                is_later = delivery.stage is Stage.SCHEDULED and (
                    sent.delay > awaited_delay or self._polls_in_vain(sent)
                )
                soon = Location.RATE_LIMITED if delivery.is_rate_limited else Location.QUEUED
                places.append(Location.SCHEDULED if is_later else soon)
        place = min(places)
        if self.outage and place in (Location.QUEUED, Location.RATE_LIMITED):
            if self.broker_is_down:
                return Location.BROKER_DOWN
            if self.stalled and all(map(self._has_no_room, self.workers.reading)):
                return Location.HELD_UP
        return place

    def _location_of_attempt(self, delivery: DeliveryState) -> Location:
        if delivery.strand in self.paused:
            return Location.PAUSED
        if delivery.strand in self.stalled:
            return Location.STALLED
        is_unheard = self.broker_is_down and delivery.has_left_the_pool
        return Location.BROKER_DOWN if is_unheard else Location.RUNNING

    def _has_no_room(self, worker: str) -> bool:
        """Whether stalled and paused attempts fill its pool. Another pool's size is not known."""
        waiting = (self.deliveries.get(strand) for strand in self.stalled | self.paused.keys())
        taken = sum(bool(each and each.worker == worker) for each in waiting)
        return taken >= (self.workers.started.get(worker, self.started).processes or 1)

    def _polls_in_vain(self, sent: ev.Published) -> bool:
        """Whether it is one more poll of a chord's header that some other task has yet to end."""
        if not (sent.polls_for_ever and sent.retries >= POLLS_SHOWN):
            return False
        return any(self.stored.get(task_id) not in ev.READY_STATES for task_id in sent.polls)

    @property
    def vain_polls(self) -> list[str]:
        """The strands of the polls that cannot find anything new until some other task has run."""
        in_vain = (m for m in self._polls if self._polls_in_vain(self.messages[m]))
        return [d.strand for m in in_vain for d in self._deliveries_of[m] if d.is_waiting]

    def _location_on_broker(self, sent: ev.Published) -> Location:
        if sent.queue is None:
            return Location.UNROUTED
        if sent.message in self.missing:
            return Location.MISSING
        if not self.workers.is_known:
            return Location.QUEUED
        if self.workers.reading and not self.workers.on(sent.broker):
            return Location.ELSEWHERE
        return Location.QUEUED if self._readers_of(sent) else Location.UNCONSUMED

    def _readers_of(self, sent: ev.Published) -> list[str]:
        reads_any = not sent.queue or self.started.follows_routes
        readers = self.workers.on(sent.broker)
        return [reader.worker for reader in readers if reads_any or sent.queue in reader.queues]

    def _is_available(self, sent: ev.Published) -> bool:
        on_queue = self._on_queue[sent.message] > 0
        return on_queue and self._location_on_broker(sent) is Location.QUEUED

    def is_on_offer(self, task_ids: Collection[str]) -> bool:
        """Return whether a message of one of these tasks is on a queue that a worker reads."""
        return any(self._is_available(sent) for each in task_ids for sent in self._sent_as[each])

    @property
    def expected(self) -> list[ev.Published]:
        """The messages that an idle worker should be about to take."""
        if self.running or self.workers.leaving or self.workers.cut_off or not self.workers.reading:
            return []
        available = filter(self._is_available, (self.messages[message] for message in self._open))
        return [sent for sent in available if sent.broker and not sent.waits_in_broker]

    def _busy(self, messages: Iterable[str], awaited_delay: float) -> Iterator[ev.Published]:
        """Yield those of these messages that are running, or will run soon."""
        for message in messages:
            if self._location(message, awaited_delay) <= Location.RATE_LIMITED:
                yield self.messages[message]

    def settled(
        self, task_ids: Collection[str] | None = None, awaited_delay: float = LONGEST_AWAITED_DELAY
    ) -> bool:
        """Return whether nothing more will happen soon to these tasks, or to any that they sent."""
        if self.interrupted or self.a_worker_is_ending or self.outage_is_unnoticed:
            return False
        # No held message is busy when no delay is awaited.
        messages = itertools.chain(
            self._in_motion, self._untaken, reversed(self._held) if awaited_delay >= 0 else ()
        )
        busy = self._ancestors(sent.task_id for sent in self._busy(messages, awaited_delay))
        return not any(task_ids is None or task_id in task_ids for task_id in busy)

    @property
    def a_worker_is_ending(self) -> bool:
        """Whether a worker will soon exit. A warm shutdown that waits for a paused task won't."""
        waits = self.stalled | self.paused.keys()
        waiting = {self.deliveries[s].worker for s in waits if s in self.deliveries}
        leaving = self.workers.leaving.items()
        return any(how not in ("warm", "timed out") or name not in waiting for name, how in leaving)

    @property
    def is_idle(self) -> bool:
        """Whether no message is running or ready to run. Some may be paused, or not yet due."""
        return not any(self._busy(itertools.chain(self._in_motion, self._untaken), -1))

    @property
    def waits_for_time(self) -> bool:
        """Whether no worker has anything to run until a delay or a visibility timeout is over."""
        if any(self._busy(self._in_motion, -1)) or self.interrupted or self.a_worker_is_ending:
            return False
        return not self.workers.cut_off and any(
            (delivery.is_abandoned and self.workers.on(self.messages[message].broker))
            or (delivery.stage is Stage.SCHEDULED and delivery.worker not in self.workers.leaving)
            for message in itertools.chain(reversed(self._held), self._in_motion)
            for delivery in self._deliveries_of[message]
        )

    @property
    def offered_to(self) -> set[str]:
        """The workers that would take a message from a queue now, if they had room for it."""
        workers: set[str] = set()
        for sent in self._busy(reversed(self._untaken), -1):
            workers.update(self._readers_of(sent))
            if len(workers) == len(self.workers.reading):
                break
        return workers

    def why_dropped(self, task_ids: set[str]) -> str | None:
        """Return how the lab itself has ended one of these tasks, if it has."""
        for task_id in filter(task_ids.__contains__, self._dropped):
            is_open = any(sent.message in self._open for sent in self._sent_as[task_id])
            if not (is_open or self.stored.get(task_id) in ev.READY_STATES):
                return self._dropped[task_id]
        return None

    def is_over_for(self, task_ids: Collection[str]) -> bool:
        """Return whether one of these tasks was sent, and no message at all will run any more."""
        places = (self._location(message, math.inf) for message in self._open)
        # With every delay awaited, only a poll in vain counts as scheduled.
        may_run = any(p < Location.UNCONSUMED and p is not Location.SCHEDULED for p in places)
        return any(map(self.knows, task_ids)) and not may_run

    def has_lost_one_of(self, task_ids: Collection[str]) -> bool:
        """Return whether one of these tasks has a message that no broker or worker has any more."""
        gone = (m for m, place in self.unfinished(math.inf).items() if place >= Location.UNROUTED)
        return any(self.messages[m].task_id in task_ids for m in gone if m in self.messages)

    def family(self, task_ids: Iterable[str]) -> set[str]:
        """Return these tasks, the tasks that they sent, and so on."""
        children = defaultdict(list)
        for sent in self.messages.values():
            for parent in self._parents([sent]):
                children[parent].append(sent.task_id)
        return set(_reachable(task_ids, children.__getitem__))

    def _ancestors(self, task_ids: Iterable[str]) -> Iterator[str]:
        """Yield these tasks, the tasks that sent them, and so on."""
        return _reachable(task_ids, lambda task_id: self._parents(self._sent_as[task_id]))

    def _parents(self, messages: Iterable[ev.Published]) -> Iterator[str]:
        """Yield the tasks that sent these messages, and any chord header that they poll."""
        for sent in messages:
            yield from sent.polls
            if (sender := self.deliveries.get(sent.strand)) and sender.message in self.messages:
                yield self.messages[sender.message].task_id


def _reachable(starts: Iterable[str], edges: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Walk a graph lazily, and yield each node once."""
    seen = set()
    for start in starts:
        todo = [start]
        while todo:
            if (node := todo.pop()) not in seen:
                seen.add(node)
                yield node
                todo += edges(node)
