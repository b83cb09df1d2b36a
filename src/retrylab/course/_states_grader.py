"""The grader of "States, and what PENDING means": a status that outlives the task's result."""

import contextlib
from typing import Any

from celery import current_app
from celery.backends.redis import RedisBackend

from retrylab.course._site import ERRORS, OTHER_URL, URL, Page
from retrylab.crawler import site
from retrylab.grading import promises as must
from retrylab.grading.caller import NOTHING_SENT, Caller, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.steps import situation

DAY = 24 * 60 * 60


def _run_job(caller: Caller, answer: str, url: str = URL) -> str:
    """Submit a job, wait for its end, and return its id."""
    order = caller.order_with(Page(url, answer).script(), lambda: caller.call("submit", url))
    require(order.trace.tasks, NOTHING_SENT)
    require(order.answers, "the page was never fetched")
    is_its_id = order.task_id in order.trace.tasks
    require(is_its_id, "submit did not return the id of the task that it sent")
    # With a page on hold, such a caller would never return.
    reason = "your code waits in get(), so nobody can see a job that is queued or running"
    require(not order.caller_waited, reason)
    return order.task_id


def _status_is(caller: Caller, job: str, status: str, which: str) -> None:
    said = repr(caller.call("job_status", job))
    require(said == repr(status), f"for {which}, job_status said {said}, not {status!r}")


def _expire_results(caller: Caller, *jobs: str) -> None:
    """Move on to just after the results expire. A record that expires as soon goes with them."""
    backend = caller.backend
    caller.age_keys((backend.prepare_expires(None) or DAY) + 1)
    if isinstance(backend, RedisBackend):
        for key in backend.client.keys(backend.get_key_for_task("*")):
            backend.client.delete(key)
    else:
        with contextlib.suppress(NotImplementedError):  # it keeps nothing to forget
            for job in jobs:
                backend.forget(job)


def _busy_worker(caller: Caller) -> None:
    _run_job(caller, "ok", OTHER_URL)
    first = caller.call("submit", Page(URL, "hold ok").script())
    site.wait_until_held(URL)
    try:
        second = caller.call("submit", URL)
        _status_is(caller, first, "running", "a job that is running")
        _status_is(caller, second, "queued", "a job that is waiting its turn")
        for asked in ("", ", asked about twice"):
            _status_is(caller, "no-such-job", "unknown", f"an id that was never submitted{asked}")
    finally:
        site.release(URL)
    must.fetch(caller.wait_for_all(URL))
    _status_is(caller, second, "done", "a job that has waited its turn and ended")


def _fetched_page(caller: Caller) -> None:
    first = _run_job(caller, "ok")
    _status_is(caller, first, "done", "a job that has just ended")
    second = _run_job(caller, "ok")  # which nobody asks about until its result has gone
    _expire_results(caller, first, second)
    _status_is(caller, second, "done", "a job whose result has gone")


def _fetch_that_raises(caller: Caller) -> None:
    first = _run_job(caller, "gone")
    _status_is(caller, first, "failed", "a job that has just failed")
    failed = {_run_job(caller, error): what for error, what in ERRORS.items()}
    last = _run_job(caller, "ok")
    _expire_results(caller, first, last, *failed)
    for job, what in failed.items():
        _status_is(caller, job, "failed", f"an old job that met {what}")
    _status_is(caller, last, "done", "a later job that fetched the same URL")


def _quick_worker(caller: Caller) -> None:
    send = current_app.send_task

    def send_and_stall(*args: Any, **kwargs: Any) -> Any:
        result = send(*args, **kwargs)
        caller.settle()  # as if the system had given the processor to others
        return result

    current_app.send_task = send_and_stall
    fetched = _run_job(caller, "ok")
    _status_is(caller, fetched, "done", "a job that ended before submit returned")
    failed = _run_job(caller, "gone", OTHER_URL)
    _status_is(caller, failed, "failed", "a job that failed before submit returned")


outlive_the_result = Exercise(
    situations=[
        situation("A busy worker, and a mistyped id", _busy_worker, most_attempts=24),
        situation("A page that is fetched", _fetched_page, most_attempts=16),
        situation("A fetch that raises", _fetch_that_raises, most_attempts=48),
        situation("A worker that is quicker than the caller", _quick_worker, most_attempts=16),
    ],
)
