"""The summary beneath a timeline: what the caller got, and what is stored."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retrylab.draw.names import Names, grouped
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

LISTED = 6  # past this many tasks, URLs or problems, count them

# An extension with events of its own, such as the crawler, adds to the summary here.
EXTRA_OUTCOMES: list[Callable[[Trace], dict[str, str]]] = []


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
