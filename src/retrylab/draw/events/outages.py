"""Rows and sentences for an outage, and for an attempt that waits for its end."""

from retrylab.draw.description import Context, Description, describes, silent
from retrylab.draw.row import Lane, Rank, Row
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

silent(ev.PoolDone)  # it only tells a wait that the attempt is over

_ROLES = {"broker": "broker", "backend": "result backend"}


@describes(ev.ServerStopped)
def _stopped(event: ev.ServerStopped, _: Attempt | None, context: Context) -> Description | None:
    roles = " and ".join(_ROLES[role] for role in event.roles)
    what = "is cut off" if event.is_shared else "stops"
    text = f"outage: {event.server} {what}" + (f", as {roles}" if event.roles[1:] else "")
    return _shown(event, text, f"The outage begins: {event.server}, the {roles}, {what}", context)


@describes(ev.ServerBack)
def _back(event: ev.ServerBack, _: Attempt | None, context: Context) -> Description | None:
    text = f"{event.server} is back, {'empty' if event.is_empty else 'with its data'}"
    return _shown(event, text, text, context)


def _shown(event: ev.Outage, text: str, sentence: str, context: Context) -> Description | None:
    if event not in context.trace.outages:
        return None
    lane = Lane.queue if "broker" in event.roles else Lane.backend
    return Description(Row(lane, None, text, "turn", Rank.story, waits=True), sentence)


@describes(ev.Stalled)
def _stalled(event: ev.Stalled, attempt: Attempt | None, context: Context) -> Description | None:
    text = "keeps trying the server that is down"
    if attempt:
        row = Row(Lane.worker, None, text, rank=Rank.story, waits=True)
        return Description(row, f"The worker {text}, for {context.names.briefly(attempt)}")
    if event.strand == ev.CALLER and event in context.trace.outages:
        row = Row(Lane.caller, None, f"{text}, until the lab stops the call", "bad")
        return Description(row, f"The caller {row.text}")
    return None
