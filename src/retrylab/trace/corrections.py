"""Corrections that can be made to recorded events only once later ones are known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates


def corrected(recorded: Sequence[ev.Event]) -> list[ev.Event]:
    events = _cancellations_in_order(_with_outcomes_of_writes(recorded))
    return _copies_in_order(_returns_in_order(_with_orphans(events)))


def _with_outcomes_of_writes(recorded: Sequence[ev.Event]) -> list[ev.Event]:
    """Merge what was learnt after each write into the write, which was recorded beforehand."""
    events: list[ev.Event] = []
    held: dict[str, ev.ReadBack] = {}
    latest: dict[tuple[str, str], tuple[int, ev.Wrote, ev.ReadBack | None]] = {}
    for event in recorded:
        if isinstance(event, ev.Wrote):
            latest[event.strand, event.task_id] = len(events), event, held.get(event.task_id)
        elif isinstance(event, ev.Forgot):
            held.pop(event.task_id, None)
        if not isinstance(event, ev.NotStored | ev.ReadBack):
            events.append(event)
        elif found := latest.get((event.strand, event.task_id)):
            index, write, before = found
            if isinstance(event, ev.NotStored):
                events[index] = replace(write, stored=False, error=event.error)
            else:
                events[index], held[event.task_id] = _judged(write, before, event), event
    return events


def _judged(write: ev.Wrote, before: ev.ReadBack | None, after: ev.ReadBack) -> ev.Wrote:
    """Complete a write from what was read back after it, and after the write before it."""
    if not before:
        return write
    write = replace(write, previous_state=before.state, previous_value=before.value)
    is_same = (before.state, before.value, before.date) == (after.state, after.value, after.date)
    return replace(write, stored=not (is_same and write.must_change_its_entry))


def _cancellations_in_order(recorded: list[ev.Event]) -> list[ev.Event]:
    """Move the main process's events for a cancelled task after the task's own last events."""
    # The main process stores RETRY while the pool process that it has told to exit still runs.
    cancelled = (e for e in recorded if isinstance(e, ev.Intervened) and e.kind == "cancelled")
    events = list(recorded)
    for cancel in cancelled:
        places = [
            index
            for index in range(events.index(cancel) + 1, len(events))
            if events[index].strand == cancel.strand
        ]
        in_order = sorted((events[index] for index in places), key=_is_from_main_process)
        for index, event in zip(places, in_order, strict=True):
            events[index] = event
    return events


def _is_from_main_process(event: ev.Event) -> bool:
    return isinstance(event, ev.Wrote | ev.Finished) or event.within == "on_retry"


def _with_orphans(recorded: list[ev.Event]) -> list[ev.Event]:
    """Add what each worker left behind as it ended, which it could not record itself."""
    if not any(isinstance(event, ev.WorkerEnded | ev.ServerStopped) for event in recorded):
        return recorded
    states = MessageStates()
    return [each for event in recorded for each in states.add(event)]


def _returns_in_order(recorded: list[ev.Event]) -> list[ev.Event]:
    """Move a message's return to the queue before its next delivery."""
    # RabbitMQ may deliver it again before its last worker is known to have lost it.
    if not any(isinstance(event, ev.Restored) and not event.overdue for event in recorded):
        return recorded
    events: dict[ev.Event, None] = {}
    taken: Counter[str] = Counter()  # less the times that it was put back
    for index, event in enumerate(recorded):
        if isinstance(event, ev.Received) and event.from_rabbitmq and taken[event.message] > 0:
            early = _up_to_its_return(
                event.message, [e for e in recorded[index:] if e not in events]
            )
        else:
            early = []
        for each in (*early, event):
            if each not in events:
                events[each] = None
                match each:
                    case ev.Received(message=message):
                        taken[message] += 1
                    case ev.Restored(message=message) | ev.Answered(message, "requeued"):
                        taken[message] -= 1
    return list(events)


def _up_to_its_return(message: str, later: list[ev.Event]) -> list[ev.Event]:
    for index, event in enumerate(later):
        if isinstance(event, ev.Restored) and event.message == message:
            return [
                each
                for each in later[: index + 1]
                if each.worker == event.worker
                and isinstance(each, ev.WorkerEnded | ev.Orphaned | ev.Restored)
            ]
    return []


def _copies_in_order(events: list[ev.Event]) -> list[ev.Event]:
    """Swap strands so that the copies of a message start in the order in which they were taken.

    Copies are identical, and a worker that holds two with one ETA picks either at random.
    """
    starts = {e.strand: index for index, e in enumerate(events) if isinstance(e, ev.Started)}
    copies = defaultdict(list)
    for event in events:
        if isinstance(event, ev.Received) and event.strand in starts:
            copies[event.message, event.worker].append(event.strand)
    renamed = {
        taken: started
        for strands in copies.values()
        for taken, started in zip(strands, sorted(strands, key=starts.__getitem__), strict=True)
        if taken != started
    }
    return [
        replace(event, strand=renamed[event.strand])
        if event.strand in renamed and index < starts[event.strand]
        else event
        for index, event in enumerate(events)
    ]
