"""Corrections that can be made to recorded events only once later ones are known."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from retrylab.trace import events as ev


def amended(recorded: Sequence[ev.Event]) -> list[ev.Event]:
    return _copies_in_order(_with_outcomes_of_writes(recorded))


def _with_outcomes_of_writes(recorded: Sequence[ev.Event]) -> list[ev.Event]:
    """A write is recorded before it is made, and how it went only afterwards."""
    events: list[ev.Event] = []
    latest: dict[tuple[str, str], tuple[int, ev.Wrote]] = {}
    for event in recorded:
        if not isinstance(event, ev.NotStored):
            if isinstance(event, ev.Wrote):
                latest[event.strand, event.task_id] = len(events), event
            events.append(event)
        elif found := latest.get((event.strand, event.task_id)):
            index, write = found
            events[index] = replace(write, stored=False, error=event.error)
    return events


def _copies_in_order(events: list[ev.Event]) -> list[ev.Event]:
    """Call the copy of a message that starts first the one that was taken first.

    Copies are identical, and a worker that holds two with one ETA picks either at random.
    """
    starts = {e.strand: index for index, e in enumerate(events) if isinstance(e, ev.Started)}
    copies = defaultdict(list)
    for event in events:
        if isinstance(event, ev.Received) and event.strand in starts:
            copies[event.message].append(event.strand)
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
