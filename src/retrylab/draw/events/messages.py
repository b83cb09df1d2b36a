"""Rows and sentences for a message: sent, taken, started, acknowledged and put back."""

import itertools

from retrylab.draw.description import Context, Description, describes, describes_in_attempt, silent
from retrylab.draw.names import Names, seconds
from retrylab.draw.row import Lane, Rank, Row, lane_of
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt

# These show in the rows for skipped waits and for unfinished messages.
silent(ev.Scheduled, ev.Due, ev.Skipped, ev.Missed)

_ANSWERS = {
    "acknowledged": (
        "acknowledges the message",
        "The main process acknowledges the message, and the broker forgets it",
    ),
    "rejected": (
        "rejects the message, which is dropped",
        "The main process rejects the message, and the broker drops it",
    ),
    "requeued": (
        "puts the same message back",
        "The main process puts the same message back on the queue",
    ),
}


@describes(ev.Published)
def _published(message: ev.Published, sender: Attempt | None, context: Context) -> Description:
    row = Row(lane_of(message), Lane.queue, _label(message, sender, context.names), rank=Rank.story)
    if message.within == ev.CRASH_TEST:
        row.text, row.waits = f"the crash test sends a rival, {row.text}", True
        return Description(row, names_its_hook=True)
    if message.within:
        return Description(row)
    call = context.names.call(message)
    later = f", to run in {seconds(message.delay)}" if message.delay else ""
    if not sender:
        sentence = f"The caller puts {call} on the queue{later}"
    elif sender.is_retried_by(message):
        sentence = (
            f"The task puts its retry on the queue: a new message with the same task id{later}"
        )
    else:
        sentence = f"The {'task' if message.line else 'worker'} puts {call} on the queue{later}"
    return Description(row, sentence, "resend" if sender else "send")


def _label(message: ev.Published, sender: Attempt | None, names: Names) -> str:
    text = names.call(message)
    is_retry = bool(sender and sender.is_retried_by(message))
    if sender and is_retry:
        same_call = message.arguments == sender.message.arguments
        text = "retry" if same_call else f"retry as {text}"
        text += "" if message.delay else " at once"
    elif sender and sender.message.task_id == message.task_id:
        text += " under the same id"
    elif number := names.number(message):
        text += f" as {number}"
    if message.delay:
        text += f" in {seconds(message.delay)}"
    if message.queue and message.queue != "celery":
        text += f" on {message.queue!r}"
    if message.priority and not is_retry:
        text += f" with priority {message.priority}"
    return text


@describes_in_attempt(ev.Received)
def _received(event: ev.Received, attempt: Attempt, context: Context) -> Description:
    message, name = attempt.message, context.names.briefly(attempt)
    is_held = message.delay and not message.waits_in_broker
    then = "holds it until it is due" if is_held else "the broker keeps a copy for now"
    sentence = f"The main process{context.names.of_worker(attempt)} takes {name}, and {then}"

    # It has a row apart from the start only for a reason that does not depend on the clock.
    early = itertools.takewhile(lambda e: not isinstance(e, ev.Started), attempt.events)
    acted_on = attempt.was_dropped_unstarted or any(e.within for e in early)
    if acted_on and not message.delay:
        row = Row(Lane.queue, Lane.worker, f"takes {name}")
    elif context.counts["started", message]:
        row = None
    elif message.waits_in_broker:
        row = Row(Lane.queue, Lane.worker, f"takes {name}, which the broker has held until now")
    elif message.delay:
        row = Row(Lane.queue, Lane.worker, f"takes {name}, and holds it", waits=True)
    elif context.trace.states.deliveries[event.strand].was_overtaken:
        row = Row(Lane.queue, Lane.worker, f"takes {name}, to run in its turn", waits=True)
    else:
        row = None
    if row:
        # That a worker holds a message matters when something happens to it there.
        runs_once = attempt.of(ev.Started) and message.message not in context.put_back
        row.rank = Rank.routine if runs_once and not message.waits_in_broker else Rank.story
    return Description(row, sentence, "take")


@describes_in_attempt(ev.Started)
def _started(event: ev.Started, attempt: Attempt, context: Context) -> Description:
    trace, names, received = context.trace, context.names, attempt.events[0]
    context.count("started", attempt.message)
    row = Row(Lane.queue, Lane.worker, names.attempts[attempt], "start", Rank.story, starts=True)
    if context.descriptions[received].row:
        row.source, row.target = Lane.worker, None
    elif event in context.late_starts:
        # It may have been prefetched. Whether it was is a race, so only its time can tell.
        row.measured = f"taken at +{max(0, received.at - context.zero):.3f} s"
    who = "a child" if trace.processes_of(attempt.worker) else "the pool"
    is_skipped = event.strand in trace.skipped_waits
    who = f"The lab skips the wait, and {who}" if is_skipped else who.capitalize()
    ack = "stays unacknowledged" if event.acks_late else "is acknowledged"
    starts = f"starts {names.briefly(attempt)}, and its message {ack}"
    return Description(row, f"{who}{names.of_worker(attempt)} {starts}")


@describes_in_attempt(ev.Answered)
def _answered(event: ev.Answered, attempt: Attempt, context: Context) -> Description | None:
    delivery = context.trace.states.deliveries[event.strand]
    if delivery.answer_failed:
        return None
    if delivery.returned_by:
        text = "can no longer acknowledge the message"
        sentence = f"The main process {text}, since its connection has closed"
        return Description(Row(Lane.worker, None, text, "bad"), sentence)
    text, sentence = _ANSWERS[event.how]
    has_row = attempt.of(ev.Started) or event.how == "requeued"
    is_usual = event.how == "acknowledged" and event.message not in context.put_back
    row = Row(Lane.worker, Lane.queue, text, rank=Rank.detail if is_usual else Rank.story)
    return Description(row if has_row else None, sentence, "resend")


@describes_in_attempt(ev.AckFailed)
def _ack_failed(event: ev.AckFailed, *_: object) -> Description:
    verb = "reject" if event.rejecting else "acknowledge"
    text = f"cannot {verb} the message: the broker does not answer"
    return Description(Row(Lane.worker, None, text, "bad"), f"The main process {text}")


@describes_in_attempt(ev.Finished)
def _finished(event: ev.Finished, attempt: Attempt, context: Context) -> Description | None:
    if not attempt.was_dropped_unstarted or attempt.of(ev.Intervened):
        return None
    text = "is done with the message, and has not run it"
    return Description(Row(Lane.worker, None, text, "bad"))


@describes(ev.Restored)
def _restored(event: ev.Restored, _: Attempt | None, context: Context) -> Description:
    sent = context.trace.messages.get(event.message)
    name = context.names.message(sent) if sent else "a message"
    return (_overdue if event.overdue else _returned)(event, name, context)


def _overdue(event: ev.Restored, name: str, context: Context) -> Description:
    """Describe a message that a scan puts back, after its visibility timeout."""
    which = name if context.names.several_tasks else "the message"
    in_row = which if context.trace.worker_changes else "the message"
    row = Row(Lane.queue, None, f"visibility timeout: {in_row} is put back", "bad")
    if event in context.trace.skipped_timeouts:
        opening = "The lab skips the wait for the visibility timeout, and"
    else:
        opening = "The visibility timeout has passed, so"
    return Description(row, f"{opening} a scan puts {which} back")


def _returned(event: ev.Restored, name: str, context: Context) -> Description:
    """Describe a message that goes back on the queue as its worker's connection closes."""
    trace = context.trace
    deliveries = trace.states.deliveries_of(event.message)
    delivery = next((each for each in deliveries if each.returned_by is event), None)
    attempt = trace.deliveries.get(delivery.strand) if delivery else None
    stopping = {e.worker for e in trace.worker_changes if isinstance(e, ev.ShuttingDown)}
    # Redis would do nothing by itself.
    if event.worker in stopping and delivery and not delivery.from_rabbitmq:
        row = Row(Lane.worker, Lane.queue, f"puts {name} back, as it stops", rank=Rank.story)
        row.attempt = attempt
        return Description(row, f"The main process {row.text}", "resend")
    if event.consumer_timeout:
        row = Row(Lane.queue, None, f"consumer timeout: {name} is put back", "bad")
        why = "RabbitMQ's consumer timeout closes the channel"
    else:
        row = Row(
            Lane.queue, None, f"the connection has closed: {name} is put back", rank=Rank.story
        )
        why = "The worker's connection has closed"
    row.attempt = attempt
    return Description(row, f"{why}, so {name} goes back on the queue")


@describes(ev.Copied)
def _copied(*_: object) -> Description:
    row = Row(
        Lane.queue, None, "a second copy of the message is queued", rank=Rank.story, waits=True
    )
    return Description(row, "The crash test puts a second copy of the message on the queue")


@describes(ev.Revoked)
def _revoked(event: ev.Revoked, _: Attempt | None, context: Context) -> Description:
    row = Row(lane_of(event), None, f"revokes {context.names.task(event.task_id)}", rank=Rank.story)
    return Description(row, f"The caller {row.text}" if event.strand == ev.CALLER else "")
