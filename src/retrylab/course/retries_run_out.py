"""When the retries run out."""

import functools
from collections.abc import Mapping
from typing import Any

from retrylab.course._explorer_code import fetch_once
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site, story
from retrylab.crawler.story import short_url
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import Step, situation

lesson = Lesson(
    minutes=30,
    show_live="The killed process, for which only `task_failure` runs.",
    wrong_predictions=(
        "Expect people to think that `on_failure` runs after every failed attempt, and later"
        " that it also runs when the task's process is killed."
    ),
    discuss="If one of your tasks failed last night, who knows about it, and could you resend it?",
    cut_when_late="The exercise's last two promises, which are about `replay()`.",
    symptoms={
        "Every retry raises an alert, even for tasks that succeed in the end": (
            "The alert is in the `except` clause. `on_failure` and `task_failure` run only when"
            " the task fails permanently.",
            "Where to raise the alert",
        ),
        "A task failed with `WorkerLostError`, and `on_failure` never ran": (
            "The process that would have called it was killed. `task_failure` is still sent.",
            "Where to raise the alert",
        ),
        "A task raised an alert, and then ran again and succeeded": (
            "The broker was down as it retried, so it failed, and its message was delivered again.",
            "An alert for a task that then succeeds",
        ),
        "A deploy cancelled a task, and no alert came": (
            "A cancelled task sends no `task_failure`. Without `acks_late`, it is lost too.",
            "A deploy that raises no alert",
        ),
        "A task has `max_retries`, and never retries": (
            "`max_retries` only sets a limit. A task needs `autoretry_for` or a call to `retry`.",
            "A task that never retries",
        ),
        "`autoretry_for=(ConnectionError,)` does not retry a `ConnectionError`": (
            "The library raises a class of its own, with the same name as Python's.",
            "A task that never retries",
        ),
        "`UnpickleableExceptionWrapper`, or an exception that arrives as its base class": (
            "Its `__init__` does not pass all its arguments on, so pickle cannot rebuild it.",
            "An exception that cannot be pickled",
        ),
        "`ValueError: Exception information must include the exception type`": (
            "The task stored FAILURE with `update_state`, and its `meta` is not an exception.",
            "Storing a state yourself",
        ),
    },
    dropped=["hand-made-failure"],
)

how_many_alerts = Question(
    "The site stays down, so all three attempts get `SiteDown`. How often does `on_failure` run?",
    [
        Choice(
            "Three times: once for each attempt.",
            "The `except` clause does run in each attempt. But the first two attempts end in"
            " `Retry`, which Celery does not count as a failure.",
            shows=r"(?s)(in on_failure.*){3}",
        ),
        Choice(
            "Once, after the last attempt.",
            "`on_failure` runs when the task fails, and that happens only when it has no retries"
            " left.",
            shows=r"(?s)\A(?!(.*in on_failure){2}).*attempt 3.*in on_failure",
            right=True,
        ),
        Choice(
            "Never, because the `except` clause caught the error.",
            "The `except` clause does catch the error. But when no retries are left, `retry` raises"
            " it again, and the task fails.",
            shows=r"(?s)\A(?!.*in on_failure)",
        ),
    ],
    code="""\
class Alerting(Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        redis_client.rpush("alerts", "on_failure")
...
@app.task(base=Alerting, bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        redis_client.rpush("alerts", "except")
        raise self.retry(exc=err, countdown=60)""",
)

who_hears_of_a_kill = Question(
    "The task's process is killed, and the task ends in FAILURE. Which of the two hooks runs?",
    [
        Choice(
            "Both, as for any failure.",
            "After an exception, both hooks would run. But `on_failure` runs in the task's own"
            " process, and that process is dead.",
            shows=r"\['on_failure', 'task_failure'\]",
        ),
        Choice(
            "Neither.",
            "The task's process can run nothing more. But the worker's main process is still"
            " alive, and it sends `task_failure`.",
            shows=r"\[\]",
        ),
        Choice(
            "Only `on_failure`.",
            "`on_failure` runs in the task's own process, which is dead. The main process stores"
            " the FAILURE, and sends only the signal.",
            shows=r"\['on_failure'\]",
        ),
        Choice(
            "Only `task_failure`.",
            "The main process sends the signal when it finds that its child has died.",
            shows=r"\['task_failure'\]",
            right=True,
        ),
    ],
    code="""\
class Alerting(Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        redis_client.rpush("alerts", "on_failure")
...
@task_failure.connect
def alert(**details):
    redis_client.rpush("alerts", "task_failure")""",
)

_OPTIONS = {
    "Not set": [],
    "`ConnectionError`": ["autoretry_for=(ConnectionError,)"],
    "`ConnectionError` from `redis`": ["autoretry_for=(redis.ConnectionError,)"],
    "`Exception`": ["autoretry_for=(Exception,)"],
    "`Exception`, but not `NotFound`": [
        "autoretry_for=(Exception,)",
        "dont_autoretry_for=(NotFound,)",
    ],
}
_CACHE_DOWN = "The cache is down"
_TROUBLES = {
    _CACHE_DOWN: 'redis.from_url("unix:///no/such").get(url)',
    "The page is gone": "site.get(url)",
}


def _one_failure(options: str, trouble: str) -> Experiment:
    lines = "".join(f"    {option},\n" for option in ["max_retries=2", *_OPTIONS[options]])
    code = f"""\
import redis
from retrylab.crawler import NotFound, site

@app.task(
{lines})
def fetch(url):
    {_TROUBLES[trouble]}
"""
    if trouble == _CACHE_DOWN:  # without --keep, the lab's Redis would answer
        return Experiment(code, f'fetch.delay("{URL}")\n', "--skip-delays --keep /no/such")
    return Experiment(code, fetch_once("gone"), "--skip-delays")


def _was_it_retried(run: Run) -> Outcome:
    worth_retrying = "gone" not in story.answers(run.trace, URL)
    attempts = len(run.trace.attempts)
    text = f"{attempts} attempts" if attempts > 1 else "No retry"
    return Outcome(text, "good" if worth_retrying == (attempts > 1) else "bad")


does_it_retry = Explorer(
    toggles={"autoretry_for": list(_OPTIONS), "What goes wrong": list(_TROUBLES)},
    experiment=_one_failure,
    outcome=_was_it_retried,
)


MANY_ORDERS = 20


def _alerts(caller: Caller, due: int, subject: str) -> None:
    raised, wanted = (
        caller["redis_client"].llen("alerts"),
        counted(due, "alert") if due else "no alert",
    )
    require(raised == due, f"{subject} should raise {wanted}, but it raised {raised}")


def _fails(caller: Caller, answers: str, error: str, requests: int | None = None) -> Order:
    """Place an order that must fail with this error, and raise one alert."""
    caller["redis_client"].delete("alerts")
    order = caller.order("crawl", Page(URL, answers).script())
    if requests:
        must.request(order, requests, requests)
    says = f"the backend says {order.stored}" if order.stored.state else f"it {order.stored}"
    reason = f"the result should be FAILURE {error}, but {says}"
    require(must.is_failure(order.stored, error), reason)
    _alerts(caller, 1, "a failed order")
    return order


def _replay(caller: Caller) -> None:
    caller.call("replay")


def _resends(
    caller: Caller, promise: str, answers: str, due: Mapping[str, int], call: Step = _replay
) -> None:
    """Call `replay` with the pages answering like this, and require so many requests for each."""
    for url in due:
        Page(url, answers).script()
    call(caller)
    caller.settle()
    for url, count in due.items():
        made = site.requests(url)
        reason = (
            f"`replay()` should {promise}. That makes {counted(count, 'request')} for"
            f" {short_url(url)}, but the site got {made}"
        )
        require(made == count, reason)


def _replay_twice(caller: Caller) -> None:
    _replay(caller)
    _replay(caller)


def _replay_on_a_fast_worker(caller: Caller) -> None:
    """Call `replay`, and let each order that it sends end before its next line runs."""
    crawl, names, is_stuck = caller["crawl"], [], False
    send = crawl.app.send_task

    def send_and_wait(name: str, *args: Any, **options: Any) -> Any:
        nonlocal is_stuck
        names.append(name)
        reason = "`replay()` should send each order once, but it also sent those that failed again"
        require(names.count(crawl.name) <= MANY_ORDERS, reason)
        result = send(name, *args, **options)
        # The worker may be waiting for a lock that `replay` holds, which is a right answer.
        is_stuck = is_stuck or bool(caller.lab.settle(seconds=5).problem)
        return result

    crawl.app.send_task = send_and_wait
    try:
        _replay(caller)
    finally:
        del crawl.app.send_task


def _back_for_the_last_attempt(caller: Caller) -> None:
    order = caller.order("crawl", Page(URL, "down busy ok", retry_after=1).script())
    must.retry(order)
    must.end_in(order, "SUCCESS", repr(f"The page at {URL}"))
    _alerts(caller, 0, "an order that succeeds")
    _resends(caller, "not resend an order that succeeded", "ok", {URL: 0})


def _lasting_errors(caller: Caller) -> None:
    for answers, error in [("down", "SiteDown"), ("busy", "RateLimited")]:
        retries = len(_fails(caller, answers, error, 3).waits)
        reason = f"the task should retry twice through the queue, but it sent {retries} there"
        require(retries == 2, reason)
    _fails(caller, "gone", "NotFound", 1)
    _fails(caller, "busy down gone", "NotFound", 3)
    _fails(caller, "garbled", "ValueError")
    _resends(caller, "resend all five failed orders", "ok", {URL: 5})


def _one_failure_one_alert(caller: Caller) -> None:
    caller["crawl"].delay(Page(URL, "gone").script())
    caller.settle()
    _alerts(caller, 1, "a failed order")


def _delivered_again(caller: Caller) -> None:
    first = _fails(caller, "gone", "NotFound")
    caller.age_keys(3600)
    caller.wait_for(URL, caller["crawl"].apply_async([URL], task_id=first.task_id).id)
    _alerts(caller, 1, "an order that is delivered twice")
    _resends(caller, "resend an order once, though it was delivered twice", "ok", {URL: 1})


def _succeeds_when_delivered_again(caller: Caller) -> None:
    first = _fails(caller, "gone", "NotFound")
    caller["crawl"].apply_async([Page(URL, "ok").script()], task_id=first.task_id)
    caller.order("crawl", Page(OTHER_URL, "gone").script())
    caller.order("crawl", Page(OTHER_URL, "ok").script())
    _resends(caller, "not resend an order whose second delivery succeeded", "ok", {URL: 0})
    resent = site.requests(OTHER_URL) - 1
    reason = "`replay()` should resend a failed order, though another for its page has succeeded"
    require(resent == 1, f"{reason}, but it sent {counted(resent, 'order')}")


def _killed(caller: Caller) -> None:
    _fails(caller, "kill ok", "WorkerLostError")
    _resends(caller, "resend the order whose process was killed", "ok", {URL: 1})


def _resent_three_times(caller: Caller) -> None:
    for _ in range(2):
        caller.order("crawl", Page(URL, "garbled").script())
    caller["crawl"].delay(url=Page(OTHER_URL, "down").script())
    caller.settle()
    promise = "resend each failed order once, with all its retries"
    _resends(caller, promise, "down", {URL: 6, OTHER_URL: 3})
    _alerts(caller, 6, "a run in which three orders each fail twice")
    promise = "resend each order that failed again, and send nothing if it is called again at once"
    _resends(caller, promise, "down down ok", {URL: 4, OTHER_URL: 3}, _replay_twice)
    _resends(caller, "send nothing once every order has succeeded", "ok", {URL: 0, OTHER_URL: 0})


def _many_fail_again(caller: Caller) -> None:
    Page(URL, "gone").script()
    for _ in range(MANY_ORDERS):
        caller["crawl"].delay(URL)
    caller.settle()
    due = {URL: MANY_ORDERS}
    _resends(caller, "resend every failed order once", "gone", due, _replay_on_a_fast_worker)
    promise = "find every order that failed again, even while the last `replay()` was running"
    _resends(caller, promise, "ok", due)
    _alerts(caller, 2 * MANY_ORDERS, f"a run in which {MANY_ORDERS} orders each fail twice")


_situation = functools.partial(
    situation, promises=[must.not_swallow_a_retry, must.send_one_retry_at_a_time], most_attempts=48
)

alert_and_replay = Exercise(
    situations=[
        _situation("A site that is back for the last attempt", _back_for_the_last_attempt),
        _situation("Errors that last", _lasting_errors),
        _situation("A message that is delivered again an hour later", _delivered_again),
        _situation("A second delivery that succeeds", _succeeds_when_delivered_again),
        _situation("A second copy at every step", _one_failure_one_alert, faults=("duplicate",)),
        _situation("A killed process", _killed),
        _situation("Three failed orders for two pages", _resent_three_times),
        _situation(
            "Many orders that fail again at once",
            _many_fail_again,
            most_attempts=8 * MANY_ORDERS,
            time_limit=15,  # an attempt may have to wait for a lock that `replay` holds
        ),
    ],
)
