"""Put events in causal order.

The clock orders unrelated events differently on every run. So an event waits only for what
caused it, or touched the same data before it, and ties are broken the same way each time.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from retrylab.trace import events as ev


def causal_order(recorded: Sequence[ev.Event]) -> list[ev.Event]:
    causes = _causes(recorded)
    delays = {e.message: e.delay for e in recorded if isinstance(e, ev.Published)}
    strands: dict[str, deque[ev.Event]] = defaultdict(deque)
    for event in recorded:
        strands[event.strand].append(event)
    message_of = {e.strand: e.message for e in recorded if isinstance(e, ev.Received)}

    # An event's `due` is the sum of the countdowns that led to it: a clock that cannot jitter.
    due: dict[ev.Event, float] = {}
    strand_due: dict[str, float] = defaultdict(float)
    publish_rank: dict[str, int] = {}
    current = ev.CALLER

    def due_of(event: ev.Event) -> float:
        after = max([strand_due[event.strand], *(due.get(cause, 0) for cause in causes[event])])
        delay = delays.get(message_of.get(event.strand, ""), 0)
        return round(after + delay, 3) if isinstance(event, ev.Started) else after

    def priority(event: ev.Event) -> tuple[bool, float, bool, int]:
        blocked = any(cause not in due for cause in causes[event])
        rank = publish_rank.get(message_of.get(event.strand, ""), -1)
        return blocked, due_of(event), event.strand != current, rank

    while strands:
        event = min((strand[0] for strand in strands.values()), key=priority)
        current = event.strand
        due[event] = strand_due[current] = due_of(event)
        if isinstance(event, ev.Published):
            publish_rank[event.message] = len(publish_rank)
        strands[current].popleft()
        if not strands[current]:
            del strands[current]
    return list(due)


def _causes(recorded: Sequence[ev.Event]) -> dict[ev.Event, list[ev.Event]]:
    """For each event, the events of other strands that must be shown before it."""
    published = {e.message: e for e in recorded if isinstance(e, ev.Published)}
    causes: dict[ev.Event, list[ev.Event]] = defaultdict(list)
    latest_in_strand: dict[str, ev.Event] = {}
    last_to_touch: dict[Hashable, ev.Event] = {}
    first_stored: dict[tuple[str, str], ev.Event] = {}
    timed_out_on: dict[str, ev.Event] = {}  # by message: a get() that gave up before it started

    message_of = {e.strand: e.message for e in recorded if isinstance(e, ev.Received)}

    for event in recorded:
        match event:
            case ev.Received(message=message) if message in published:
                causes[event].append(published[message])
            case ev.Wrote(stored=True):
                first_stored.setdefault((event.task_id, event.state), event)
            case ev.Synced() | ev.Got(how="timed out"):
                causes[event].extend(latest_in_strand.values())
            case ev.Got():
                read = [(task_id, event.state) for task_id in event.task_ids]
                causes[event].extend(first_stored[key] for key in read if key in first_stored)
        for data in _data_touched(event, message_of.get(event.strand, "")):
            if data in last_to_touch:
                causes[event].append(last_to_touch[data])
            last_to_touch[data] = event
        if isinstance(event, ev.Got) and event.how == "timed out":
            timed_out_on |= {m: event for m, e in published.items() if e.task_id in event.task_ids}
        elif isinstance(event, ev.Started) and message_of.get(event.strand) in timed_out_on:
            causes[event].append(timed_out_on[message_of[event.strand]])
        latest_in_strand[event.strand] = event
    return causes


def _data_touched(event: ev.Event, delivered: str) -> list[Hashable]:
    match event:
        # These two keep the deliveries of one message in their real order.
        case ev.Received() | ev.Restored():
            return [event.message]
        case ev.Started() | ev.Intervened(kind="requeued"):
            return [delivered]
        case ev.Reported():
            return [event.chord]
        case ev.Wrote():
            return [event.task_id]
        case ev.Got(how="timed out"):
            return list(event.task_ids)
        case ev.Requested() | ev.Released() | ev.Resumed() | ev.Marked():
            return [event.url]
        case ev.Command(words=["SADD" | "SREM" | "SISMEMBER", key, member]):
            return [(key, member)]
        case ev.Command(words=[_, key, *_]):
            return [key]
    return []
