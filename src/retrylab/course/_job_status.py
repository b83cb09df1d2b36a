"""The exercise of the lesson on states: a status that outlives the task's result."""

import contextlib
from collections.abc import Callable
from typing import Any

from celery import current_app
from celery.backends.redis import RedisBackend

from retrylab.course import _orders as orders
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Run
from retrylab.servers.sink import current_namespace

URL = "https://example.com/a"
OTHER_URL = "https://example.com/b"

DAY = 24 * 60 * 60


def expire_results(*jobs: object) -> None:
    """Move on to just after they would expire. A record that expires as soon goes with them."""
    backend = current_app.backend
    current_namespace().age((backend.prepare_expires(None) or DAY) + 1)
    if isinstance(backend, RedisBackend):
        for key in backend.client.keys(backend.get_key_for_task("*")):
            backend.client.delete(key)
    else:
        with contextlib.suppress(NotImplementedError):  # it keeps nothing to forget
            for job in jobs:
                backend.forget(str(job))


def stall_after_sending(settle: Callable[[], None]) -> None:
    """As a caller would if the system gave the processor to others."""
    send = current_app.send_task

    def send_and_stall(*args: Any, **kwargs: Any) -> Any:
        result = send(*args, **kwargs)
        settle()
        return result

    current_app.send_task = send_and_stall


def _finish(job: str, url: str, answer: str) -> str:
    return f"{orders.script(url, answer)}{job} = submit({url!r})\nsettle()\n"


def _ask(answer: str, job: str) -> str:
    return f"{answer} = repr(job_status({job}))\n"


def _says(answer: str, job: str, status: str) -> Promise:
    """`answer` is the name under which the caller kept it."""

    def promise(run: Run) -> str | None:
        said = run.names[answer]
        return (
            None if said == repr(status) else f"for {job}, job_status said {said}, not {status!r}"
        )

    return promise


def _returns_the_id(job: str) -> Promise:
    def promise(run: Run) -> str | None:
        sent = run.names.get(job) in run.trace.tasks
        return None if sent else "submit did not return the id of the task that it sent"

    return promise


def _submit_does_not_wait(run: Run) -> str | None:
    if "running" in run.names:
        return None
    return "your code waits in get(), so nobody can see a job that is queued or running"


def _situation(name: str, caller: str, promises: list[Promise], jobs: int) -> Situation:
    caller = (
        f"from retrylab.course._job_status import expire_results, stall_after_sending\n{caller}"
    )
    return orders.situation(name, caller, promises, jobs)


_ONE_BEHIND_ANOTHER = f"""
{_finish("earlier", OTHER_URL, "ok")}
if isinstance(earlier, str) and orders.left_to_the_worker({OTHER_URL!r}):
    site.script({URL!r}, "hold", "ok")
    first = submit({URL!r})
    site.wait_until_held({URL!r})
    try:
        second = submit({URL!r})
        running = repr(job_status(first))
        queued = repr(job_status(second))
        unknown = repr(job_status("no-such-job"))
        still_unknown = repr(job_status("no-such-job"))
    finally:
        site.release({URL!r})
    settle()
    ended = repr(job_status(second))
"""

_busy_worker = _situation(
    "A busy worker, and a mistyped id",
    _ONE_BEHIND_ANOTHER,
    [
        must.fetched(OTHER_URL),
        _returns_the_id("earlier"),
        _submit_does_not_wait,
        must.fetched(URL),
        _says("running", "a job that is running", "running"),
        _says("queued", "a job that is waiting its turn", "queued"),
        _says("unknown", "an id that was never submitted", "unknown"),
        _says("still_unknown", "an id that was never submitted, asked about twice", "unknown"),
        _says("ended", "a job that has waited its turn and ended", "done"),
    ],
    jobs=3,
)

# Two jobs, so that the second has never been asked about when its result goes.
_fetched = _situation(
    "A page that is fetched",
    _finish("first", URL, "ok")
    + _ask("at_once", "first")
    + _finish("second", URL, "ok")
    + "expire_results(first, second)\n"
    + _ask("later", "second"),
    [
        must.requested(URL),
        _says("at_once", "a job that has just ended", "done"),
        _says("later", "a job whose result has gone", "done"),
    ],
    jobs=2,
)


def _raises() -> Situation:
    """A job for each error, and then one that fetches the same URL."""
    errors = orders.ERRORS
    caller = _finish("first", URL, "gone") + _ask("at_once", "first")
    caller += "".join(_finish(f"job_{error}", URL, error) for error in errors)
    caller += _finish("last", URL, "ok")
    caller += f"expire_results(first, last, {', '.join(f'job_{error}' for error in errors)})\n"
    caller += "".join(_ask(error, f"job_{error}") for error in errors) + _ask("recovered", "last")
    promises = [
        must.requested(URL),
        _says("at_once", "a job that has just failed", "failed"),
        *(_says(e, f"an old job that met {what}", "failed") for e, what in errors.items()),
        _says("recovered", "a later job that fetched the same URL", "done"),
    ]
    return _situation("A fetch that raises", caller, promises, jobs=len(errors) + 2)


_quick_worker = _situation(
    "A worker that is quicker than the caller",
    "stall_after_sending(settle)\n"
    + _finish("first", URL, "ok")
    + _ask("fetched", "first")
    + _finish("second", OTHER_URL, "gone")
    + _ask("failed", "second"),
    [
        must.fetched(URL),
        _says("fetched", "a job that ended before submit returned", "done"),
        _says("failed", "a job that failed before submit returned", "failed"),
    ],
    jobs=2,
)

outlive_the_result = Exercise(
    situations=[
        _busy_worker,
        _fetched,
        _raises(),
        _quick_worker,
    ],
)
