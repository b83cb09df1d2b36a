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
    handles = dict(_handles(results))
    task_ids = list(handles)
    if not task_ids:
        raise LabError("timeline needs a result: pass it what `delay()` returned.")
    handle = next(filter(None, handles.values()), current_app)
    seconds = SETTLE_SECONDS if wait is None else wait
    awaited_delay = max(LONGEST_AWAITED_DELAY, wait or 0)
    for journal in reversed(session.journals):
        journal.catch_up()
        if any(map(journal.ledger.knows, task_ids)):
            trace = journal.settle(set(task_ids), seconds, awaited_delay)
            return Timeline(with_backend(trace, handle.backend, handles))
    answer = f"No task with the id {task_ids[0]} has been sent from this notebook's kernel."
    if isinstance(handle, EagerResult):
        answer = "This task ran eagerly, in the notebook. No message was sent, so no worker saw it."
    elif problem := session.journals[-1].station.lease_problem():
        answer = f"There is no record of {task_ids[0]}. {problem}"
    return Figure(Markup('<p class="rl-say">{}</p>').format(answer), answer)


def _handles(result: Any) -> Iterator[tuple[str, Any]]:
    """Ids with their handles, a group's members and a chain's earlier links included."""
    if isinstance(result, str):
        yield result, None
    elif isinstance(result, list | tuple):
        for member in result:
            yield from _handles(member)
    elif isinstance(result, ResultSet | AsyncResult):
        yield from (
            _handles(result.results)
            if isinstance(result, ResultSet)
            else [(str(result.id), result)]
        )
        if (parent := getattr(result, "parent", None)) is not None:
            yield from _handles(parent)
    elif result is None:
        raise LabError("timeline was given None: whatever returned that gave you no task's handle.")
    else:
        raise LabError(
            f"timeline takes what `delay()` returned, or its id, not {describe(result)}."
        )
