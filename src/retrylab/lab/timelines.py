"""`timeline(result)`: wait for a task to settle, and draw what happened."""

from collections.abc import Iterator
from typing import Any

from celery import current_app
from celery.result import AsyncResult, EagerResult, ResultSet
from markupsafe import Markup

from retrylab.draw.markup import Figure
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.lab.journal import SETTLE_SECONDS
from retrylab.lab.results import with_backend
from retrylab.lab.session import session
from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.record.describe import describe


def timeline(*results: Any, wait: float | None = None) -> Timeline | Figure:
    """Show these tasks, their retries and the tasks that they sent.

    Takes results or ids. Waits up to `wait` seconds for them to settle; 0 shows the story so far.
    """
    if not session.journals:
        raise LabError("timeline needs the lab: run `%load_ext retrylab` first.")
    task_ids = list(_ids(results))
    if not task_ids:
        raise LabError("timeline needs a result: pass it what `delay()` returned.")
    handle = next((r for r in results if isinstance(r, AsyncResult | ResultSet)), current_app)
    seconds = SETTLE_SECONDS if wait is None else wait
    awaited_delay = max(LONGEST_AWAITED_DELAY, wait or 0)
    for journal in reversed(session.journals):
        journal.catch_up()
        if any(map(journal.ledger.knows, task_ids)):
            trace = journal.settle(set(task_ids), seconds, awaited_delay)
            return Timeline(with_backend(trace, handle.backend))
    answer = f"No task with the id {task_ids[0]} has been sent from this notebook's kernel."
    if isinstance(handle, EagerResult):
        answer = "This task ran eagerly, in the notebook. No message was sent, so no worker saw it."
    return Figure(Markup('<p class="rl-say">{}</p>').format(answer), answer)


def _ids(result: Any) -> Iterator[str]:
    """Ids, with those of a group's members and of a chain's earlier links."""
    if isinstance(result, str):
        yield result
    elif isinstance(result, list | tuple):
        for member in result:
            yield from _ids(member)
    elif isinstance(result, ResultSet | AsyncResult):
        yield from _ids(result.results if isinstance(result, ResultSet) else result.id)
        if (parent := getattr(result, "parent", None)) is not None:
            yield from _ids(parent)
    elif result is None:
        raise LabError("timeline was given None: whatever returned that gave you no task's handle.")
    else:
        raise LabError(
            f"timeline takes what `delay()` returned, or its id, not {describe(result)}."
        )
