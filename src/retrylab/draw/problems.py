"""What went wrong in a trace, apart from the plain failures that are its `errors`.

A message that is not known to have ended well is one or the other, so a new kind of fault needs no
rule here to be reported. A rule only gives it better words.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from retrylab.draw.names import Names, counted, seconds
from retrylab.draw.rows import whereabouts
from retrylab.draw.summary import LISTED
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.message_states import Location
from retrylab.trace.trace import Trace

# An extension with events of its own, such as the crawler, adds its problems here.
EXTRA_PROBLEMS: list[Callable[[Trace], Iterable[str]]] = []

_DIRECT_QUEUE = ".dq2"  # how `worker_direct` ends the name of a worker's own


def problems(trace: Trace, names: Names) -> list[str]:
    """Return a sentence for each fault that is neither an error nor an unfinished message."""
    found = [*_about_repeats(trace, names), *_about_queues(trace, names)]
    reported = set(trace.errors)
    for attempt in trace.deliveries.values():
        for sentence in _about_attempt(attempt, trace, names):
            found.append(sentence)
            reported.add(attempt.message.task_id)
    found += _about_results(trace, names)
    found += _about_the_rest(trace, names, reported)
    found += _about_workflows(trace, names)
    if any(isinstance(e, ev.Stalled) and e.strand == ev.CALLER for e in trace.outages):
        found.append("The caller would have been kept waiting for as long as the outage lasted.")
    for change in trace.worker_changes if trace.outages and not trace.problem else ():
        if isinstance(change, ev.WorkerEnded) and change.error:
            found.append(f"A worker died of {change.error.rstrip('.')}.")
    for extra in EXTRA_PROBLEMS:
        found += extra(trace)
    return list(dict.fromkeys(map(names.without_ids, found)))


def unfinished(trace: Trace, names: Names) -> list[str]:
    """Return a sentence for each message that has not ended. A timeline has these as its rows."""
    places = trace.unfinished.items()
    return [f"{whereabouts(*each, names)}." for each in places if each[1] is not Location.LOST]


def notes(trace: Trace) -> list[str]:
    """Return the ways in which the run differs from the same one in production."""
    found = [note.text for note in trace.of(ev.Noted)]
    if any(isinstance(event, ev.ServerStopped) and event.is_shared for event in trace.outages):
        found.append(
            "This RabbitMQ is shared, so the lab cut the app off and left it running. A restart"
            " would also drop transient messages."
        )
    worker = trace.states.started
    if worker.follows_routes and not worker.declared:
        sent_to = (sent.queue for sent in trace.of(ev.Published) if sent.queue)
        if queues := [repr(queue) for queue in dict.fromkeys(sent_to) if queue != worker.default]:
            found.append(
                f"A plain worker reads {' and '.join(queues)} only if -Q names"
                f" {'them' if queues[1:] else 'it'}. With `task_queues`, the lab checks for that."
            )
    return list(dict.fromkeys(found))


def first_few(sentences: list[str]) -> list[str]:
    if len(sentences) <= LISTED + 1:
        return sentences
    return [*sentences[:LISTED], f"And {counted(len(sentences) - LISTED, 'more problem')}."]


def _about_the_rest(trace: Trace, names: Names, reported: set[str]) -> Iterator[str]:
    """Report each message that did not end well, unless something else has been said of it."""
    deliveries = defaultdict(list)
    for attempt in trace.deliveries.values():
        deliveries[attempt.message].append(attempt)
    for sent in trace.of(ev.Published):
        is_open = trace.unfinished.get(sent, Location.LOST) is not Location.LOST
        if is_open or sent.task_id in reported or any(a.interruption for a in deliveries[sent]):
            continue
        if not any(attempt.ended_well for attempt in deliveries[sent]):
            error = next(filter(None, (attempt.error for attempt in deliveries[sent])), None)
            how = f"failed with {error}" if error else "is not known to have run to its end"
            yield f"{names.message(sent)} {how}."


def _about_workflows(trace: Trace, names: Names) -> Iterator[str]:
    """Report a workflow's later tasks that will never be sent, though no task has failed."""
    if trace.errors or trace.unfinished:
        return
    ignored = (a.message for a in trace.attempts if a.ending and a.ending.is_ignore)
    causes = {later: sent.task_id for sent in ignored for later in sent.followers}
    for task_id, name in trace.unsent.items():
        why = f", because {names.task(causes[task_id])} raised Ignore" if task_id in causes else ""
        yield f"{name.rpartition('.')[2]} was never sent{why}, so its workflow cannot finish."


def _about_queues(trace: Trace, names: Names) -> Iterator[str]:
    """Report queues that only the lab's worker would read, since it reads every queue."""
    worker = trace.states.started
    if not (worker.follows_routes and worker.declared):
        return
    for sent in trace.of(ev.Published):
        if sent.queue and not (sent.queue in worker.declared or sent.queue.endswith(_DIRECT_QUEUE)):
            yield (
                f"{names.function(sent.task_id)} was sent to the queue {sent.queue!r}, which is not"
                " in task_queues. The lab ran it, but a plain worker would never take it."
            )


def _about_repeats(trace: Trace, names: Names) -> Iterator[str]:
    stopped = Counter(e.description for e in trace.of(ev.Intervened) if e.kind == "lab limit")
    for description, count in stopped.items():
        times = f" That happened {count:,} times." if count > 1 else ""
        yield f"The story is not whole: {description}.{times}"
    overdue = {e.message for e in trace.of(ev.Restored) if e.overdue and type(e) is ev.Restored}
    outlasting = (attempt.message for attempt in trace.attempts if not attempt.of(ev.Orphaned))
    for sent, runs in Counter(outlasting).items():
        if sent.message in overdue and runs > 1:
            yield f"{names.message(sent)} outlasted the visibility timeout, and ran {runs} times."
    cut_off = {e.message for e in trace.of(ev.Restored) if not e.overdue}
    ran_through = Counter(a.message for a in trace.attempts if a.ending and not a.of(ev.Intervened))
    for sent, runs in ran_through.items():
        if sent.message in cut_off and runs > 1:
            yield f"{names.message(sent)} outlasted its worker's connection, and ran {runs} times."


def _about_attempt(attempt: Attempt, trace: Trace, names: Names) -> Iterator[str]:
    name, ending = names.task(attempt.message.task_id), attempt.ending
    for caught in attempt.swallowed_retries:
        lost = f"A Retry in {name} never reached the worker: it stopped at {caught.place}."
        yield lost if attempt.retries_sent else f"{lost} No retry was sent."
    if attempt.went_on_after_retry and ending and not attempt.swallowed_retries:
        yield f"An attempt of {name} sent a retry, and then {ending.how} {ending.value}."
    if attempt.retry_sent_nothing:
        yield f"{name} raised Retry, but no message was sent, so no attempt will follow."
    if ending and ending.how == "returned":
        if attempt.replacement:
            yield f"{name} sent a task in its place, and then returned {ending.value} as well."
        for unsent in () if attempt.swallowed_retries else attempt.of(ev.NotRetried):
            if not unsent.is_spent:
                yield f"{name} returned {ending.value}, though its retry() had sent nothing."
    if ending and ending.is_ignore and not (attempt.replacement or attempt.retries_sent):
        for callback in attempt.message.callbacks:
            yield f"{callback.rpartition('.')[2]} was never sent, because {name} raised Ignore."
    if ending and ending.never_run:
        yield f"{name} returned {ending.never_run}, which Celery does not run: its body never ran."
    for dropped in () if ending and ending.never_run else attempt.of(ev.NeverAwaited):
        yield f"In {name}, the coroutine {dropped.coroutine}() was never awaited, so it never ran."
    for hook in () if attempt.error or attempt.of(ev.Intervened) else attempt.of(ev.Ended):
        if hook.within and hook is not ending:
            yield f"In an attempt of {name}, {hook.within} raised {hook.value}."
    if attempt.was_lost:
        yield f"{name} was stopped with its worker, and no message is left to run it again."
    if (stop := attempt.interruption) and stop.kind != "lab limit":
        what = "did not run to its end" if attempt.of(ev.Started) else "never ran"
        yield f"{names.message(attempt.message)} {what}. The worker {stop.description}."
    if attempt.overrun_limit and not trace.processes_of(attempt.worker):
        yield (
            f"{name} ran past its time limit of {seconds(attempt.overrun_limit)}. This pool does"
            " not enforce that, but the prefork pool would have stopped the task."
        )
    for due in attempt.of(ev.Due):
        if 0 < due.consumer_timeout < due.skipped:
            yield (
                f"{name} was held for longer than RabbitMQ's consumer_timeout of"
                f" {seconds(due.consumer_timeout)}. Had the wait not been skipped, RabbitMQ"
                " would have closed the channel, which stops the worker."
            )


def _why_gone(write: ev.Wrote, trace: Trace) -> str:
    later = trace.events[trace.events.index(write) :] if trace.outages else ()
    emptied = (e for e in later if isinstance(e, ev.ServerBack) and e.is_empty)
    first = next((e for e in emptied if "backend" in e.roles), None)
    if first and write.task_id not in first.already_gone:
        return "the result backend came back without it"
    if any(isinstance(e, ev.ServerBack) for e in trace.recorded):  # its memory may be limited
        return "has expired or been evicted"
    return "has expired, or the caller reads elsewhere"


def _about_results(trace: Trace, names: Names) -> Iterator[str]:
    # Such an attempt did not end in the RETRY that the main process tries to store for it.
    too_late = {strand for strand, a in trace.deliveries.items() if a.had_ended_when_cancelled}
    writes = [
        write
        for write in trace.of(ev.Wrote)
        if write.stored or write.state != "RETRY" or write.strand not in too_late
    ]
    forgotten = {event.task_id for event in trace.of(ev.Forgot)}
    for task_id, write in {write.task_id: write for write in writes}.items():
        name, ended = names.task(task_id), write.text
        stored = trace.backend.get(task_id)
        # A story that is cut short may have been read in the middle of a write.
        vanished = write.stored and task_id not in forgotten and not trace.unfinished
        if write.error and write in trace.refused_writes:
            its_own = (w for w in trace.refused_writes if w.strand == write.strand)
            first = next(
                (w for w in its_own if w.task_id == task_id and w.state != "STARTED"), write
            )
            if write.strand not in trace.states.stalled:
                yield f"The result of {name}, {first.text}, was never stored: the backend was down."
        elif write.error:
            yield f"The last write for {name}, {ended}, failed with {write.error}."
        elif task_id in trace.endangered_replies:
            yield (
                f"The result of {name}, {ended}, is not known to have reached the caller: an"
                " rpc:// reply queue does not survive such an outage."
            )
        elif stored and stored.is_unreadable and write.stored:
            yield f"{ended} was stored for {name}, and {stored.note}."
        elif (
            stored
            and not write.stored
            and (write.state, write.value) != (stored.state, stored.value)
        ):
            yield f"The last attempt of {name} ended in {ended}, but the backend says {stored}."
        elif stored and stored.state == "PENDING" and vanished:
            yield f"{ended} was stored for {name}, but {_why_gone(write, trace)}."
    for write in writes:
        previous = write.previous_text
        now = write.text
        if write.replaces_a_result and previous != now:
            name = names.task(write.task_id)
            yield f"The backend held {previous} for {name}, and {now} replaced it."
    for got in trace.of(ev.Got):
        stored = trace.backend.get(got.task_ids[0]) if len(got.task_ids) == 1 else None
        if stored and {got.state, stored.state} == {"SUCCESS", "FAILURE"}:
            yield f"The caller was told {got.state}, but the backend now says {stored}."
