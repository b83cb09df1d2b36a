"""`retrylab trace`: run one task of a project, and print its timeline."""

import contextlib
import difflib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from celery import Celery
from celery.app.utils import find_app

from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.testing.project_lab import ProjectLab, project_lab
from retrylab.testing.real_worker import running
from retrylab.trace import events as ev
from retrylab.worker.tracebacks import users_traceback

_LOOKING_FOR_THE_APP = ("find_app", "symbol_by_name")


class _CutShort(Exception):
    """The task did not finish. The argument is its timeline so far."""


def trace_task(
    app_name: str,
    task_name: str,
    args: str,
    kwargs: str,
    html: Path | None,
    wait: float | None,
    keep: list[str],
) -> int:
    """Print a task's timeline. Return 0, or 1 if it has problems, or 2 if it is cut short."""
    call = _parse("--args", args, list, "[7]"), _parse("--kwargs", kwargs, dict, '{"id": 7}')
    if wait is not None and not wait > 0:
        raise LabError(f"--wait is a number of seconds above 0, not {wait:g}.")
    if html and (html.is_dir() or not os.access(html.parent, os.W_OK)):  # before any side effect
        raise LabError(f"--html needs a file in a folder that you can write to, not {html}.")
    try:
        # As it is imported, the project may print, connect or send a task.
        with contextlib.redirect_stdout(sys.stderr), project_lab(keep=keep) as lab:
            story = _run(lab, _load(app_name), task_name, call, wait)
    except _CutShort as stop:
        [story] = stop.args
    print(story)
    if html:
        story.save(html)
    stopped = any(event.kind == "lab limit" for event in story.trace.of(ev.Intervened))
    return 2 if story.trace.problem or stopped else 1 if story.problems else 0


def _parse(option: str, text: str, kind: type, example: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise LabError(f"{option} is not JSON ({error}): write it as '{example}'.") from None
    if not isinstance(value, kind):
        what = "array" if kind is list else "object"
        raise LabError(f"{option} must be a JSON {what}, such as '{example}', not {text}.")
    return value


def _load(name: str) -> Any:
    sys.path.insert(0, os.getcwd())
    hint = "Run this in the project's folder, with the -A that you give to `celery worker`."
    with _explaining(f"{name} could not be imported"):
        try:
            app = find_app(name)
        except ModuleNotFoundError as error:
            if not f"{name.replace(':', '.')}.".startswith(f"{error.name}."):
                raise
            raise LabError(f"There is no module {error.name!r} here. {hint}") from None
        except AttributeError as error:
            if traceback.extract_tb(error.__traceback__)[-1].name not in _LOOKING_FOR_THE_APP:
                raise
            app = None
    if not isinstance(app, Celery):
        raise LabError(f"{name} is not a Celery app, and holds none. {hint}")
    return app


def _run(
    lab: ProjectLab, app: Any, task_name: str, call: tuple[Any, Any], wait: float | None
) -> Timeline:
    with contextlib.ExitStack() as stack:
        with _explaining("The app's settings or tasks could not be imported"):
            stack.enter_context(running(lab, app, "prefork", 2))
        task = _find_task(app, task_name)
        with _explaining(f"{task_name} could not be sent"):
            sent_on_import = lab.all_tasks()
            task.apply_async(*call)
        sent = lab.all_tasks() - sent_on_import
        try:
            story = lab.timeline(*sent, wait=wait)
        except KeyboardInterrupt:
            print(lab.timeline(*sent, wait=0), file=sys.__stdout__)
            raise
        if story.trace.problem:
            raise _CutShort(story)  # which also ends the block without waiting for the task
        return story


def _find_task(app: Any, name: str) -> Any:
    if name in app.tasks:
        return app.tasks[name]
    own = sorted(task for task in app.tasks if not task.startswith("celery."))
    last = name.rpartition(".")[2]
    near = [task for task in own if task.rpartition(".")[2] == last]
    near = near or difflib.get_close_matches(name, own)
    near = near or [task for task in own if difflib.get_close_matches(last, task.split(".")[-1:])]
    if near:
        raise LabError(f"The app has no task {name!r}. Did you mean {' or '.join(near[:3])}?")
    if not own:
        raise LabError("The app has no tasks: check its `include` or `autodiscover_tasks`.")
    more = f", and {len(own) - 10} more" if own[10:] else ""
    raise LabError(f"The app has no task {name!r}. It has {', '.join(own[:10])}{more}.")


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except LabError:
        raise
    except (Exception, SystemExit) as error:
        raise LabError(f"{what}.\n{users_traceback(error)}") from None
