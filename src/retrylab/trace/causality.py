"""Put events in causal order.

The clock orders unrelated events differently on every run. So an event waits only for what
caused it, or touched the same data before it, and ties are broken the same way each time.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence

from retrylab.trace import events as ev

Causes = dict[ev.Event, list[ev.Event]]


def causal_order(with_skips: Sequence[ev.Event]) -> list[ev.Event]:
    # How many skips a wait takes is a matter of chance, so they have no place in the order.
    recorded = [e for e in with_skips if not isinstance(e, ev.Due | ev.Skipped)]
    published = {e.message: e for e in recorded if isinstance(e, ev.Published)}
    sent_as = {
        e.strand: published[e.message]
        for e in recorded
        if isinstance(e, ev.Received) and e.message in published
    }
    causes: Causes = defaultdict(list)
    rules = _messages, _shared_data, _reads, _waits, _outsiders, _one_at_a_time, _lifecycle, _resets
    for pairs in (*(rule(recorded, sent_as) for rule in rules), _skips(with_skips)):
        for cause, effect in pairs:
            if cause.strand != effect.strand:
                causes[effect].append(cause)
    return _Sorter(recorded, causes, sent_as, set(_discarded_when_due(recorded))).run()


def _discarded_when_due(recorded: Sequence[ev.Event]) -> Iterator[ev.Event]:
    """Yield what happened to each message that waited out its delay, and was revoked or expired."""
    since_held: dict[str, list[ev.Event]] = {}
    for event in recorded:
        if event.strand in since_held:
            since_held[event.strand].append(event)
        elif isinstance(event, ev.Scheduled):
            since_held[event.strand] = []
    for events in since_held.values():
        if any(isinstance(e, ev.Intervened) and e.kind == "revoked" for e in events):
            yield from events


# Each rule gives pairs of a cause and its effect. `sent_as` is the message of each strand.
Pairs = Iterator[tuple[ev.Event, ev.Event]]
SentAs = dict[str, ev.Published]


def _messages(recorded: Sequence[ev.Event], sent_as: SentAs) -> Pairs:
    """Order the sending of each message before its receipt."""
    for event in recorded:
        if isinstance(event, ev.Received) and event.strand in sent_as:
            yield sent_as[event.strand], event


def _shared_data(recorded: Sequence[ev.Event], sent_as: SentAs) -> Pairs:
    """Keep the recorded order of events that touch the same data."""
    last_to_touch: dict[Hashable, ev.Event] = {}
    for event in recorded:
        touched = event.touches()
        if sent := sent_as.get(event.strand):
            if isinstance(event, ev.Started):  # keeps one message's deliveries in their order
                touched = [sent.message]
            elif isinstance(event, ev.Intervened) and event.kind == "revoked":
                touched = [sent.task_id]
        for data in touched:
            if data in last_to_touch:
                yield last_to_touch[data], event
            last_to_touch[data] = event


def _reads(recorded: Sequence[ev.Event], _: SentAs) -> Pairs:
    """Order each read after the first write that could have given what it read."""
    first: dict[tuple[str, ...], ev.Event] = {}
    for event in recorded:
        if isinstance(event, ev.Wrote) and event.stored:
            first.setdefault((event.task_id, event.state, event.value), event)
            first.setdefault((event.task_id, event.state), event)
            if event.state in ev.READY_STATES:
                first.setdefault((event.task_id, ""), event)
        elif isinstance(event, ev.Read):
            exact = first.get((event.task_id, event.state, event.value))
            if write := exact or first.get((event.task_id, event.state)):
                yield write, event


def _waits(recorded: Sequence[ev.Event], sent_as: SentAs) -> Pairs:
    """Order a wait's end after the events during it, and a timeout before its tasks' later ones."""
    since_last_wait: dict[str, ev.Event] = {}  # the latest event of each strand
    gave_up_on: dict[str, ev.Event] = {}
    for event in recorded:
        timed_out = isinstance(event, ev.Got) and event.how == "timed out"
        if timed_out or isinstance(event, ev.Synced):
            yield from ((earlier, event) for earlier in since_last_wait.values())
            since_last_wait.clear()
        if isinstance(event, ev.Got) and timed_out:
            gave_up_on |= dict.fromkeys(event.task_ids, event)
        if (sent := sent_as.get(event.strand)) and sent.task_id in gave_up_on:
            yield gave_up_on[sent.task_id], event
        since_last_wait[event.strand] = event


def _skips(with_skips: Sequence[ev.Event]) -> Pairs:
    """Order the caller's next event after everything that came before a skip."""
    # The lab skips only while the caller waits and every worker is idle.
    latest: dict[str, ev.Event] = {}  # of each strand
    before_a_skip: dict[str, ev.Event] = {}
    for event in with_skips:
        if isinstance(event, ev.Skipped):
            before_a_skip |= latest
            latest.clear()
        elif event.strand == ev.CALLER:
            yield from ((earlier, event) for earlier in before_a_skip.values())
            before_a_skip.clear()
        elif not isinstance(event, ev.Due):
            latest[event.strand] = event


def _outsiders(recorded: Sequence[ev.Event], sent_as: SentAs) -> Pairs:
    """Keep the recorded order for a task outside the trace, since its causes are unknown."""
    endings: list[ev.Event] = []
    for event in recorded:
        if event.strand in sent_as:
            if isinstance(event, ev.Wrote | ev.Ended):
                endings.append(event)
        elif event.strand not in (ev.CALLER, ev.WORKER):
            # A sender records its message late, perhaps after the task has run.
            yield from ((end, event) for end in endings if sent_as[end.strand] is not event)
            endings = []


def _one_at_a_time(recorded: Sequence[ev.Event], _: SentAs) -> Pairs:
    """On a pool of one, order each attempt's start after the end of the one before."""
    in_turn = set()
    latest: dict[str, ev.Event] = {}  # of the attempt that last started on each worker
    for event in recorded:
        last = latest.get(event.worker)
        if isinstance(event, ev.Received) and event.one_at_a_time:
            in_turn.add(event.strand)
        elif isinstance(event, ev.Started) and event.strand in in_turn:
            if last:
                yield last, event
            latest[event.worker] = event
        elif last and event.strand == last.strand:
            latest[event.worker] = event


def _lifecycle(recorded: Sequence[ev.Event], _: SentAs) -> Pairs:
    """Order a worker's events around its start, signals and exit."""
    last_change: dict[str, ev.Event] = {}
    since: dict[str, dict[str, ev.Event]] = defaultdict(dict)  # the latest event of each strand
    callers_last = None
    for event in recorded:
        if event.strand == ev.CALLER and not isinstance(event, ev.WorkerChange):
            callers_last = event
            continue
        worker = ev.worker_concerned(event)
        if worker in last_change:
            yield last_change[worker], event
        if isinstance(event, ev.WorkerJoined) and callers_last:
            yield callers_last, event
        closed = isinstance(event, ev.Restored) and not event.overdue
        if closed or isinstance(event, ev.WorkerChange | ev.Orphaned):
            yield from ((earlier, event) for earlier in since.pop(worker, {}).values())
            last_change[worker] = event
        else:
            since[worker][event.strand] = event


def _resets(recorded: Sequence[ev.Event], _: SentAs) -> Pairs:
    """Keep every event on its own side of a fresh worker's start, and of each end of an outage."""
    reset = None
    since: dict[str, ev.Event] = {}  # the latest event of each strand
    for event in recorded:
        if reset and event.strand not in since:
            yield reset, event
        since[event.strand] = event
        if isinstance(event, ev.WorkerStarted | ev.Outage):
            yield from ((earlier, event) for earlier in since.values())
            reset, since = event, {}


class _Sorter:
    """A topological sort that takes, of the events whose causes are taken, the one due first.

    An event's `due` is the sum of the delays that led to it: a clock that cannot jitter. In a tie
    the current strand goes on, then the caller, then an attempt that has begun, and then the
    message that was sent first.
    """

    def __init__(
        self, recorded: Sequence[ev.Event], causes: Causes, sent_as: SentAs, delayed: set[ev.Event]
    ) -> None:
        self._causes = causes
        self._delayed = delayed  # events that, like a start, waited for their message's delay
        self._sent_as = sent_as
        self._position = {event: index for index, event in enumerate(recorded)}
        self._strands: dict[str, deque[ev.Event]] = defaultdict(deque)
        for event in recorded:
            self._strands[event.strand].append(event)
        self._due: dict[ev.Event, float] = {}  # of the events taken, in order
        self._strand_due: dict[str, float] = defaultdict(float)
        self._rank: dict[ev.Event, int] = {}
        self._begun: set[str] = set()
        self._ready: list[tuple[float, int, int, int, str]] = []
        self._blocked_by: dict[ev.Event, list[str]] = defaultdict(list)

    def run(self) -> list[ev.Event]:
        for strand in self._strands:
            self._offer(strand)
        current = ev.CALLER
        while len(self._due) < len(self._position):
            current = self._next_strand(current)
            self._take(current)
        return list(self._due)

    def _next_strand(self, current: str) -> str:
        while self._ready and not self._is_head(*self._ready[0][-2:]):
            heapq.heappop(self._ready)
        if not self._ready:  # two threads of one strand can make a cycle
            heads = (events[0] for events in self._strands.values() if events)
            return min(heads, key=self._position.__getitem__).strand
        events = self._strands[current]
        can_go_on = events and not self._missing_cause(events[0])
        if can_go_on and self._due_of(events[0]) <= self._ready[0][0]:
            return current
        return self._ready[0][-1]

    def _is_head(self, position: int, strand: str) -> bool:
        events = self._strands[strand]
        return bool(events) and self._position[events[0]] == position

    def _take(self, strand: str) -> None:
        event = self._strands[strand].popleft()
        self._due[event] = self._strand_due[strand] = self._due_of(event)
        self._rank[event] = len(self._rank)
        if isinstance(event, ev.Started):
            self._begun.add(strand)
        for waiting in (strand, *self._blocked_by.pop(event, ())):
            self._offer(waiting)

    def _offer(self, strand: str) -> None:
        if not self._strands[strand]:
            return
        head = self._strands[strand][0]
        if cause := self._missing_cause(head):
            self._blocked_by[cause].append(strand)
            return
        sent = self._sent_as.get(strand)
        group = 0 if strand == ev.CALLER else 1 if strand in self._begun or not sent else 2
        rank = self._rank.get(sent, -1) if sent else -1
        heapq.heappush(self._ready, (self._due_of(head), group, rank, self._position[head], strand))

    def _missing_cause(self, event: ev.Event) -> ev.Event | None:
        """Return a cause of the event that has not been taken yet, if there is one."""
        # Taken causes are removed, so that an event with many is not checked many times.
        causes = self._causes.get(event, [])
        while causes and causes[-1] in self._due:
            due = self._due[causes.pop()]
            self._strand_due[event.strand] = max(self._strand_due[event.strand], due)
        return causes[-1] if causes else None

    def _due_of(self, event: ev.Event) -> float:
        after = self._strand_due[event.strand]
        sent = self._sent_as.get(event.strand)
        if sent and (
            isinstance(event, ev.Started) or event in self._delayed or sent.waits_in_broker
        ):
            return max(after, round(self._due.get(sent, 0) + sent.delay, 3))
        return after
