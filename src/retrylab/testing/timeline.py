"""`timeline(result)`: wait for a task to settle, and draw what happened."""

from collections.abc import Iterator
from typing import Any, NoReturn, cast

from celery import current_app
from celery.result import AsyncResult, EagerResult, ResultSet
from markupsafe import Markup

from retrylab.draw.markup import Figure
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.limits import LONGEST_AWAITED_DELAY
from retrylab.record.describe import describe
from retrylab.record.recorder import recorder_or_none, recording
from retrylab.testing.lab import SETTLE_SECONDS, Lab, readable
from retrylab.testing.results import with_backend
from retrylab.trace.trace import Trace

_OF_A_TIMELINE = {"trace", *(name for name in vars(Timeline) if not name.startswith("_"))}


class _NoStory(Figure):
    """Shown, it is a remark. Asked for what a timeline has, it is an error."""

    def __getattr__(self, name: str) -> NoReturn:
        raise LabError(self.text) if name in _OF_A_TIMELINE else AttributeError(name)


def timeline(*results: Any, wait: float | None = None) -> Timeline:
    """Show these tasks, their retries and the tasks that they sent.

    Takes results or ids; with none, it shows everything since the worker started. Waits up to
    `wait` seconds for them to settle; 0 shows the story so far. It also takes the run that an
    explorer or a grader is given.
    """
    if len(results) == 1 and isinstance(getattr(results[0], "trace", None), Trace):
        return Timeline(results[0].trace)
    if not readable:
        raise LabError(
            "timeline needs a worker: call it inside `with real_worker(app):`, or in a notebook"
            " after `%load_ext retrylab`."
        )
    if wait is not None and not wait >= 0:
        raise LabError(f"`wait` is a number of seconds, from 0 up, not {wait!r}.")
    handles = handles_in(results)
    if results and not handles:
        raise LabError("timeline needs a result: pass it what `delay()` returned.")
    seconds = SETTLE_SECONDS if wait is None else wait
    awaited_delay = max(LONGEST_AWAITED_DELAY, wait or 0)
    current = recorder if isinstance(recorder := recorder_or_none(), Lab) else readable[-1]
    for lab in [current, *reversed(readable)]:
        lab.catch_up()
        if not handles or any(map(lab.states.knows, handles)):
            trace = lab.settle(set(handles) or lab.since_worker_started(), seconds, awaited_delay)
            handle = next(filter(None, handles.values()), lab if lab.backend else current_app)
            backend = handle.backend
            with recording(lab):  # which masks hidden arguments, after its block too
                return Timeline(with_backend(trace, backend, handles))
    answer = _why_unknown(current, *next(iter(handles.items())))
    if current.group.namespace.for_project:  # where a test must fail, and not go on
        raise LabError(answer)
    return cast(Timeline, _NoStory(Markup('<p class="rl-say">{}</p>').format(answer), answer))


def _why_unknown(lab: Lab, task_id: str, handle: Any) -> str:
    in_project = lab.group.namespace.for_project
    if isinstance(handle, EagerResult):
        where = "in the caller" if in_project else "in the notebook"
        return f"This task ran eagerly, {where}. No message was sent, so no worker saw it."
    if in_project:
        return f"No task with the id {task_id} was sent inside this `with real_worker(app):`."
    if problem := lab.group.namespace_problem():
        return f"There is no record of {task_id}. {problem}"
    return f"No task with the id {task_id} has been sent from this notebook's kernel."


def handles_in(results: Any) -> dict[str, Any]:
    return dict(_handles(results))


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
        raise LabError(
            "timeline was given None: whatever returned that gave you no task's handle."
            " With no argument, timeline() shows every task."
        )
    else:
        raise LabError(
            f"timeline takes what `delay()` returned, or its id, not {describe(result)}."
        )
