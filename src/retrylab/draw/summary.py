"""The summary beneath a timeline: what the caller got, what is stored, and what went wrong."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from retrylab.draw.names import Names, counted, grouped, left_out, seconds
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

LISTED = 6  # past this many tasks, URLs or problems, count them

# An extension with events of its own, such as the crawler, adds to the summary here.
EXTRA_OUTCOMES: list[Callable[[Trace], dict[str, str]]] = []
EXTRA_PROBLEMS: list[Callable[[Trace], Iterable[str]]] = []


@dataclass(frozen=True)
class Item:
    """One entry in a line of the summary, such as the result of one task."""

    name: str
    says: str
    # When there are too many to list, they are counted by these two: "fetch: SUCCESS (30)".
    group: str
    status: str
    failed: bool = False
    finished: bool = True


def listed(items: Sequence[Item], named: bool) -> str:
    """Join items into one line, with failures first and then whatever is unfinished."""
    items = sorted(items, key=lambda item: (not item.failed, item.finished))
    if len(items) <= LISTED:
        return "; ".join(f"{item.name}: {item.says}" if named else item.says for item in items)
    kinds = grouped(items, lambda item: (item.group, item.status))
    parts = [
        f"{item.group}: {item.status} ({len(more) + 1:,})" if more else f"{item.name}: {item.says}"
        for item, *more in kinds[:LISTED]
    ]
    if rest := Counter(item.status for kind in kinds[LISTED:] for item in kind):
        parts.append("and " + ", ".join(f"{n:,} more {status}" for status, n in rest.items()))
    return "; ".join(parts)


def outcomes(trace: Trace, names: Names) -> dict[str, str]:
    """Return the summary's lines by label, such as what the caller got."""
    gets = {tuple(g.task_ids): g for g in trace.of(ev.Got) if g.strand == ev.CALLER}
    caller = [_got(got, names) for got in gets.values()]
    backend = [_stored(task_id, stored, names) for task_id, stored in trace.backend.items()]
    found = {
        "attempts": str(trace.task_starts),
        "caller got": listed(caller, names.several_tasks) or "did not call get()",
        "backend says": listed(backend, names.several_tasks),
    }
    written = {write.task_id for write in trace.of(ev.Wrote)}
    unseen = {task_id: error for task_id, error in trace.errors.items() if task_id not in written}
    if unseen:
        failures = [_stored(i, Stored("FAILURE", error), names) for i, error in unseen.items()]
        found["stored nowhere"] = listed(failures, names.several_tasks)
    if trace.skipped_seconds:
        found["time skipped"] = f"+{trace.skipped_seconds:.3f} s"
    for extra in EXTRA_OUTCOMES:
        found |= extra(trace)
    return {label: names.without_ids(text) for label, text in found.items()}


def _got(got: ev.Got, names: Names) -> Item:
    if len(got.task_ids) == 1:
        name, group = names.task(got.task_ids[0]), names.function(got.task_ids[0])
    else:
        name = group = f"a group of {len(got.task_ids):,}"
    returned = got.how == "returned"
    says = got.value if returned else f"nothing, get() {got.outcome}"
    return Item(name, says, group, got.how, failed=not returned or got.state == "FAILURE")


def _stored(task_id: str, stored: Stored, names: Names) -> Item:
    status, finished = stored.state or stored.note, stored.state in ev.READY_STATES
    failed = stored.state in ("FAILURE", "REVOKED", "")
    return Item(names.task(task_id), str(stored), names.function(task_id), status, failed, finished)


def problems(trace: Trace, names: Names) -> list[str]:
    """Return a sentence for each fault that a look at the result would not show."""
    found = [*_about_attempts(trace, names), *_about_results(trace, names)]
    for extra in EXTRA_PROBLEMS:
        found += extra(trace)
    return list(dict.fromkeys(map(names.without_ids, found)))


def first_few(sentences: list[str]) -> list[str]:
    if len(sentences) <= LISTED + 1:
        return sentences
    return [*sentences[:LISTED], f"And {counted(len(sentences) - LISTED, 'more problem')}."]


def _about_attempts(trace: Trace, names: Names) -> Iterator[str]:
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
    for attempt in trace.attempts:
        name = names.task(attempt.message.task_id)
        for caught in attempt.swallowed_retries:
            lost = f"A Retry in {name} never reached the worker: it stopped at {caught.place}."
            yield lost if attempt.retries_sent else f"{lost} No retry was sent."
        if attempt.went_on_after_retry and attempt.ending and not attempt.swallowed_retries:
            ending = f"{attempt.ending.how} {attempt.ending.value}"
            yield f"An attempt of {name} sent a retry, and then {ending}."
        if attempt.retry_sent_nothing:
            yield f"{name} raised Retry, but no message was sent, so no attempt will follow."
        if attempt.was_lost:
            yield f"{name} was stopped with its worker, and no message is left to run it again."
        for due in attempt.of(ev.Due):
            if 0 < due.consumer_timeout < due.skipped:
                yield (
                    f"{name} was held for longer than RabbitMQ's consumer_timeout of"
                    f" {seconds(due.consumer_timeout)}. Had the wait not been skipped, RabbitMQ"
                    " would have closed the channel, which stops the worker."
                )
        for cut in attempt.cuts.values():
            yield f"In an attempt of {name}, {left_out(cut)}."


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
        if write.error:
            yield f"The last write for {name}, {ended}, failed with {write.error}."
        elif stored and stored.is_unreadable and write.stored:
            yield f"{ended} was stored for {name}, and {stored.note}."
        elif (
            stored
            and not write.stored
            and (write.state, write.value) != (stored.state, stored.value)
        ):
            yield f"The last attempt of {name} ended in {ended}, but the backend says {stored}."
        elif stored and stored.state == "PENDING" and vanished:
            yield f"{ended} was stored for {name}, but has expired, or the caller reads elsewhere."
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
