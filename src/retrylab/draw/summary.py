"""The verdict beneath a timeline: what each party believes, and where they disagree."""

from collections import Counter
from collections.abc import Iterator, Mapping

from retrylab.draw.names import Names, short_url
from retrylab.draw.rows import outcome_of
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

LISTED = 6  # past this many tasks or URLs, count them


def accounts(trace: Trace, names: Names) -> dict[str, str]:
    gets = {tuple(g.task_ids): g for g in trace.of(ev.Got) if g.strand == ev.CALLER}
    caller = {
        names.task(ids[0]) if len(ids) == 1 else f"a group of {len(ids)}": (
            got.value if got.how == "returned" else f"nothing, get() {outcome_of(got)}"
        )
        for ids, got in gets.items()
    }
    backend = {names.task(task_id): str(stored) for task_id, stored in trace.backend.items()}
    marks = {short_url(mark.url): mark.status for mark in trace.of(ev.Marked)}
    found = {
        "attempts": str(len(trace.attempts)),
        "caller got": _listed(caller, names.several_tasks) or "did not call get()",
        "backend says": _listed(backend, names.several_tasks),
        "bookkeeping says": _listed(marks, named=True) or "no mark",
    }
    return {label: names.without_ids(text) for label, text in found.items()}


def _listed(values: Mapping[str, str], named: bool) -> str:
    if len(values) > LISTED:
        kinds = Counter(  # by task name or by host, and by state or mark
            f"{name.partition(' #')[0].partition('/')[0]}: {value.partition(' ')[0]}"
            for name, value in values.items()
        )
        return "; ".join(f"{kind} ({count})" for kind, count in kinds.most_common(LISTED))
    return "; ".join(f"{name}: {value}" if named else value for name, value in values.items())


def disagreements(trace: Trace, names: Names) -> list[str]:
    found = [*_about_results(trace, names), *_about_marks(trace)]
    return list(dict.fromkeys(map(names.without_ids, found)))[:LISTED]


def _about_results(trace: Trace, names: Names) -> Iterator[str]:
    last_writes = {write.task_id: write for write in trace.of(ev.Wrote)}
    for task_id, stored in trace.backend.items():
        write = last_writes.get(task_id)
        ended = f"{write.state} {write.value}".strip() if write else ""
        if write and not write.stored and stored.state == "SUCCESS" and ended != str(stored):
            name = names.task(task_id)
            yield f"The last attempt of {name} ended in {ended}, but the backend says {stored}."
    for got in trace.of(ev.Got):
        now = trace.backend.get(got.task_ids[0]) if len(got.task_ids) == 1 else None
        if now and {got.state, now.state} == {"SUCCESS", "FAILURE"}:
            yield f"The caller was told {got.state}, but the backend now says {now}."


def _about_marks(trace: Trace) -> Iterator[str]:
    for attempt in trace.attempts:
        failed = [mark.url for mark in attempt.of(ev.Marked) if mark.status == "failed"]
        if failed and attempt.retries_sent:
            yield f"{short_url(failed[0])} was marked failed while a retry was on its way."
    for url, mark in {mark.url: mark for mark in trace.of(ev.Marked)}.items():
        attempt = trace.deliveries[mark.strand]
        stored = trace.backend.get(attempt.message.task_id)
        if mark.status == "ok" and stored and stored.state == "FAILURE":
            yield f"{short_url(url)} is marked ok, but the backend says {stored}."
