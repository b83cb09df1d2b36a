"""Task states."""

import contextlib
from typing import Any

from celery import current_app
from celery.backends.redis import RedisBackend

from retrylab.course._explorer_code import task_code
from retrylab.course._site import ERRORS, OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site
from retrylab.grading import promises as must
from retrylab.grading.caller import NOTHING_SENT, Caller, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation

lesson = Lesson(
    minutes=25,
    show_live=(
        "Ask for the state of a made-up id. Draw the two state diagrams, and ask which arrow the"
        " customer's crawl took last. Then go through the explorer's cases."
    ),
    wrong_predictions=(
        "Many expect a running attempt to say STARTED, a revoke to stop a running task, and an"
        " unknown id to raise an exception."
    ),
    discuss="What does your application show for a job whose result expired last night?",
    cut_when_late="The two sections on revoking.",
    symptoms={
        "A job that finished days ago says `PENDING`": (
            "Its result expired, and Celery reports a missing result as PENDING.",
            "The state diagram",
        ),
        "A task that is running says `PENDING` or `RETRY`": (
            "Nothing is written when an attempt starts, unless `task_track_started` is on.",
            "Between the start and the end",
        ),
        "A task was revoked, and ended in `SUCCESS`": (
            "It had already started, or the worker restarted without `--statedb` and lost its list"
            " of revoked ids.",
            "Revoking a task",
        ),
        "A task says `REVOKED`, and later `SUCCESS`": (
            "From Celery 5.6, a worker can write REVOKED for a task that is running, or that"
            " runs after a restart. The task's result then replaces it.",
            "REVOKED may not be the end",
        ),
    },
    dropped=["running-and-waiting"],
)

_FETCH = """\
def fetch(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60)
    return "done"
"""

during_attempt_two = Question(
    "Attempt 1 found the site down, and attempt 2 is running. What is the task's state?",
    [
        Choice(
            "PENDING.",
            "A new task would be PENDING here. But a retry keeps the task's id, so you still see"
            " the state that attempt 1 stored.",
            shows=r"attempt 2 is running +PENDING",
        ),
        Choice(
            "STARTED.",
            "Celery does have a STARTED state, but by default the worker does not store it.",
            shows=r"attempt 2 is running +STARTED",
        ),
        Choice(
            "RETRY.",
            "Attempt 1 stored RETRY as it ended, and nothing has been stored since.",
            shows=r"attempt 2 is running +RETRY",
            right=True,
        ),
        Choice(
            "FAILURE.",
            "Attempt 1 did hit an error. But it asked for a retry, so the task has not failed.",
            shows=r"attempt 2 is running +FAILURE",
        ),
    ],
    code=_FETCH,
)

revoke_both = Question(
    "One task is running, and one is waiting. Both are revoked, and then the site answers. How do"
    " they end?",
    [
        Choice(
            "Both end in REVOKED.",
            "Both were revoked, but a revoke does not interrupt a task that has started. That task"
            " runs to its end, and stores its result.",
            shows=r"was running +REVOKED",
        ),
        Choice(
            "Only the waiting one ends in REVOKED.",
            "A revoke stops a task from starting, and the first task had already started.",
            shows=r"was running +SUCCESS.*\nwas waiting +REVOKED",
            right=True,
        ),
        Choice(
            "Both succeed, since both were already sent.",
            "A message that has been sent does still reach the worker. But the worker remembers"
            " the revoked id, and does not start that task.",
            shows=r"was waiting +SUCCESS",
        ),
    ],
    code=_FETCH,
)

a_made_up_id = Question(
    "You ask for the state of an id that was never sent. What do you get?",
    [
        Choice(
            "An exception.",
            "To know that there is no such task, Celery would need a list of every task that was"
            " sent. It does not keep one.",
            shows="Error|NotRegistered",
        ),
        Choice(
            "The value `None`.",
            "Redis does answer `None` for the missing record, but Celery reports that as the state"
            " PENDING.",
            shows=r"state: +None",
        ),
        Choice(
            "The state FAILURE.",
            "FAILURE has to be stored by a worker, and no worker has seen this id.",
            shows=r"state: +FAILURE",
        ),
        Choice(
            "The state PENDING.",
            "Celery reports PENDING for any id that the backend has no record of.",
            shows=r"state: +PENDING",
            right=True,
        ),
    ],
)

_SEND = "result = fetch.delay(url)\n"
_FINISH = f"{_SEND}settle()  # wait for the worker\n"

# What the caller does before it asks for the state.
_CASES = {
    "queued": '# No worker reads this queue.\nresult = fetch.apply_async([url], queue="slow")\n',
    "running": f'site.script(url, "hold")\n{_SEND}site.wait_until_held(url)\n',
    "a mistyped id": _FINISH,
    "expired": (
        f"import time\n\n{_FINISH}"
        'key = f"celery-task-meta-{result.id}"\n'
        "while redis_client.exists(key):\n"
        "    time.sleep(0.05)\n"
    ),
    "forgotten": f"{_FINISH}result.forget()\n",
    "`ignore_result`": _FINISH,
    "`raise Ignore()`": _FINISH,
}


def _look_alike(case: str, track_started: str) -> Experiment:
    settings = f"app.conf.task_track_started = {track_started == 'tracking on'}\n"
    if case == "expired":
        settings += "app.conf.result_expires = 1  # default: a day\n"
    decorator = "@app.task(ignore_result=True)" if case == "`ignore_result`" else "@app.task"
    ending = "raise Ignore()" if case == "`raise Ignore()`" else 'return "done"'
    code = task_code(f"{settings}\n{decorator}\ndef fetch(url):", f"site.get(url)\n{ending}")
    task_id = "result.id[:-1]" if case == "a mistyped id" else "result.id"
    caller = f'url = "https://example.com/a"\n{_CASES[case]}print(app.AsyncResult({task_id}).state)'
    return Experiment(code, caller)


def _state_read(run: Run) -> Outcome:
    state = run.error or run.printed.strip()
    if state == "PENDING":
        return Outcome(state, "open")
    if run.trace.paused:
        return Outcome(state, "good")
    return Outcome(f"{state}, but ended", "bad")


look_alikes = Explorer(
    toggles={"The task": list(_CASES), "`task_track_started`": ["tracking off", "tracking on"]},
    experiment=_look_alike,
    outcome=_state_read,
)

DAY = 24 * 60 * 60


def _run_job(caller: Caller, answer: str, url: str = URL) -> str:
    """Submit a job, wait for its end, and return its id."""
    order = caller.order_with(Page(url, answer).script(), lambda: caller.call("submit", url))
    require(order.trace.tasks, NOTHING_SENT)
    require(order.answers, "the job should fetch the page, but the page was never fetched")
    is_its_id = order.task_id in order.trace.tasks
    require(is_its_id, "`submit` should return the task's id, but it returned something else")
    # With a page on hold, such a caller would never return.
    reason = "`submit` should return while the job is still queued, but it waited in `get()`"
    require(not order.caller_waited, reason)
    return order.task_id


def _status_is(caller: Caller, job: str, status: str, which: str) -> None:
    said = repr(caller.call("job_status", job))
    reason = f"for {which}, `job_status` should return {status!r}, but it returned {said}"
    require(said == repr(status), reason, [job])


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
    _status_is(caller, second, "done", "a job whose result has expired")


def _fetch_that_raises(caller: Caller) -> None:
    first = _run_job(caller, "gone")
    _status_is(caller, first, "failed", "a job that has just failed")
    failed = {_run_job(caller, error): what for error, what in ERRORS.items()}
    last = _run_job(caller, "ok")
    _expire_results(caller, first, last, *failed)
    for job, what in failed.items():
        _status_is(caller, job, "failed", f"an old job that failed on {what}")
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
