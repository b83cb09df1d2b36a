"""Turn a trace into the rows of a sequence diagram."""

from collections.abc import Iterator

import retrylab.draw.events  # noqa: F401 (registers the describers)
from retrylab.draw.clock import Clock
from retrylab.draw.description import Context, describe
from retrylab.draw.names import Names, seconds
from retrylab.draw.row import Lane, Rank, Row
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.delivery import Stage
from retrylab.trace.message_states import Location
from retrylab.trace.trace import Trace

_LOCATIONS = {
    Location.QUEUED: "is waiting for its turn",
    Location.RATE_LIMITED: "is held by the worker, for its rate limit",
    Location.RUNNING: "has not ended",
    Location.PAUSED: "is waiting for the site",
    Location.STALLED: "is waiting for the outage to end",
    Location.HELD_UP: "is behind an attempt that is waiting for the outage to end",
    Location.BROKER_DOWN: "is waiting for the broker to come back",
    Location.WIPED: "is lost: the broker came back without it",
    Location.SCHEDULED: "is scheduled, {delay} after it was sent",
    Location.DELAYED_BY_BROKER: "waits in the broker, until {delay} after it was sent",
    Location.LEAVING: "is held by a worker that is shutting down",
    Location.ABANDONED: "stays unacknowledged, until a worker finds its visibility timeout over",
    Location.UNCONSUMED: "is on the queue {queue!r}, which no worker reads",
    Location.ELSEWHERE: "went to another broker than the one that the worker reads",
    Location.UNROUTED: "is lost: its exchange has no queue for its routing key",
    Location.MISSING: (
        "is on no queue that a worker reads: it was routed to none, or has expired, overflowed or"
        " been purged"
    ),
    Location.STOPPED: "was stopped when the worker was replaced",
    Location.DISCARDED: "was discarded when the worker was replaced",
}


def describe_trace(trace: Trace) -> Context:
    """Describe each event in causal order, and add rows for skips and for unfinished messages."""
    context = Context(trace)
    names, rows = context.names, context.rows
    clock, measured = Clock(), 0.0
    skipped = dict(trace.skipped_waits)
    for event in trace.events:
        if isinstance(event, ev.WorkerChange) and event not in trace.worker_changes:
            continue  # it came before or after this story
        attempt = trace.deliveries.get(event.strand)
        if attempt and isinstance(event, ev.Started | ev.Intervened) and event.strand in skipped:
            rows.append(_skip(attempt, skipped.pop(event.strand), names))
            rows[-1].time = clock.now
        if isinstance(event, ev.Restored) and (spared := trace.skipped_timeouts.get(event)):
            text = "the lab skips the wait for the visibility timeout"
            rows.append(
                Row(Lane.queue, None, text, "skip", Rank.routine, measured=f"+{spared:.3f} s")
            )
            rows[-1].time = clock.now
        clock.advance(event, attempt)
        if not (description := describe(event, attempt, context)):
            continue
        context.descriptions[event] = description
        if row := description.row:
            if event.within and not description.names_its_hook:
                row.text = f"in {event.within}: {row.text}"
            row.text = names.without_ids(row.text)
            # Unrelated events are not drawn in the order of their times.
            measured = max(measured, event.at - context.zero)
            row.time, row.seconds, row.event = clock.now, measured, event
            clock.hold(event.strand, row.lasts)
            row.attempt, row.worker = row.attempt or attempt, row.worker or event.worker
            rows.append(row)
    for row in _unfinished(trace, names, drawn={row.attempt for row in rows}):
        row.time, row.rank = clock.now, Rank.story
        rows.append(row)
    return context


def _skip(attempt: Attempt, skipped: float, names: Names) -> Row:
    delay = attempt.message.delay
    wait = f"{seconds(delay)} wait" if delay else "wait for the rate limit"
    if delay and skipped > delay + 1:
        wait += " and the rate limit"
    text = f"the lab skips the {wait} of {names.briefly(attempt)}"
    if attempt.message.polls and skipped > delay + 1:
        text = "the lab skips the polls that would find the chord's header unfinished"
    row = Row(Lane.worker, None, text, "skip", Rank.routine, measured=f"+{skipped:.3f} s")
    row.worker, row.attempt = attempt.worker, attempt
    return row


def _unfinished(trace: Trace, names: Names, drawn: set[Attempt | None]) -> Iterator[Row]:
    """Yield a row for each unfinished message. If it has a bar that is still open, use that."""
    open_bars = {
        attempt.message: attempt
        for strand, delivery in trace.states.deliveries.items()
        if delivery.is_active or delivery.stage is Stage.DISCARDED
        if (attempt := trace.deliveries.get(strand)) and attempt in drawn
    }
    for message, location in trace.unfinished.items():
        if location is Location.LOST:  # the summary reports it as a problem
            continue
        text = whereabouts(message, location, names)
        if attempt := open_bars.get(message):
            yield Row(Lane.worker, None, text, "open", worker=attempt.worker, attempt=attempt)
        else:
            yield Row(Lane.queue, None, text, "bad" if location is Location.WIPED else "open")


def whereabouts(message: ev.Published, location: Location, names: Names) -> str:
    what = _LOCATIONS[location].format(delay=seconds(message.delay), queue=message.queue)
    return f"{names.message(message)} {what}"
