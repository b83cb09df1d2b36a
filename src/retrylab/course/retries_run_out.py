"""When the retries run out."""

import functools
from collections.abc import Mapping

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
from retrylab.grading.steps import situation

lesson = Lesson(
    minutes=25,
    show_live="The kill, which only `task_failure` hears of. Then the two `ConnectionError` rows.",
    wrong_predictions=(
        "Expect `on_failure` to be taken for a hook that runs after every failed attempt, and then"
        " for one that runs after every failed task."
    ),
    discuss="If one of your tasks failed for good last night, who knows, and could you replay it?",
    cut_when_late="The section on exceptions that cannot be pickled.",
    symptoms={
        "Every retry raises an alert, even for tasks that succeed in the end": (
            "The alert is in the `except` clause. `on_failure` and `task_failure` run only when"
            " the task fails for good."
        ),
        "A task failed with `WorkerLostError`, and `on_failure` never ran": (
            "The process that would have called it was killed. `task_failure` is still sent."
        ),
        "A task has `max_retries`, and never retries": (
            "That is only a limit. Nothing retries without `autoretry_for` or a call to `retry`."
        ),
        "`autoretry_for=(ConnectionError,)` does not retry a `ConnectionError`": (
            "The library raises a class of its own, with the same name as Python's."
        ),
        "`UnpickleableExceptionWrapper`, or an exception that arrives as its base class": (
            "Its `__init__` does not pass all its arguments on, so pickle cannot rebuild it."
        ),
        "`ValueError: Exception information must include the exception type`": (
            "The task stored FAILURE with `update_state`, and its `meta` is not an exception."
        ),
    },
)

how_many_alerts = Question(
    "The site stays down, and all three attempts meet `SiteDown`. How often does `on_failure` run?",
    [
        Choice(
            "Three times: once for each attempt.",
            "The first two attempts end in `Retry`, and to Celery that is not a failure.",
            shows=r"(?s)(in on_failure.*){3}",
        ),
        Choice(
            "Once, after the last attempt.",
            "It runs when the task fails, and a task fails only when it stops retrying.",
            shows=r"(?s)\A(?!(.*in on_failure){2}).*attempt 3.*in on_failure",
            right=True,
        ),
        Choice(
            "Never, because the `except` clause caught the error.",
            "It did, but with no retries left, `retry` raises that error again.",
            shows=r"(?s)\A(?!.*in on_failure)",
        ),
    ],
)

who_hears_of_a_kill = Question(
    "The task's process is killed, and the task ends in FAILURE. Which of the two hooks runs?",
    [
        Choice(
            "Both, as for any failure.",
            "The process that would call `on_failure` is dead.",
            shows=r"\['on_failure', 'task_failure'\]",
        ),
        Choice(
            "Neither.",
            "The worker's main process is still alive, and it announces the failure.",
            shows=r"\[\]",
        ),
        Choice(
            "Only `on_failure`.",
            "The main process stores the FAILURE, but it does not call the task's method.",
            shows=r"\['on_failure'\]",
        ),
        Choice(
            "Only `task_failure`.",
            "The main process sends the signal when it finds that its child has died.",
            shows=r"\['task_failure'\]",
            right=True,
        ),
    ],
)

hand_made_failure = Question(
    "The second page is gone, and the task stores FAILURE by hand. What does `result.state` give?",
    [
        Choice(
            "It raises an exception.",
            "Celery expects an exception in a FAILURE record, and cannot make one of this `meta`.",
            shows=r"state +raises",
            right=True,
        ),
        Choice(
            "`'FAILURE'`, with the `meta` in `result.info`.",
            "That holds for a state of your own. Celery reads a FAILURE record in another way.",
            shows=r"state +FAILURE",
        ),
        Choice(
            "`'PROGRESS'`, because `Ignore` stores nothing.",
            "`Ignore` stores nothing more, but `update_state` has already written the record.",
            shows=r"state +PROGRESS",
        ),
    ],
)

_OPTIONS = {
    "`max_retries` alone": [],
    "`autoretry_for=(ConnectionError,)`": ["autoretry_for=(ConnectionError,)"],
    "`autoretry_for=(redis.ConnectionError,)`": ["autoretry_for=(redis.ConnectionError,)"],
    "`autoretry_for=(Exception,)`": ["autoretry_for=(Exception,)"],
    "The same, with `dont_autoretry_for=(NotFound,)`": [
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
    keep = " --keep /no/such" if trouble == _CACHE_DOWN else ""  # or the lab's Redis would answer
    return Experiment(code, fetch_once("gone"), f"--skip-delays{keep}")


def _was_it_retried(run: Run) -> Outcome:
    worth_retrying = "gone" not in story.answers(run.trace, URL)
    attempts = len(run.trace.attempts)
    text = f"{attempts} attempts" if attempts > 1 else "No retry"
    return Outcome(text, "good" if worth_retrying == (attempts > 1) else "bad")


does_it_retry = Explorer(
    toggles={"The task has": list(_OPTIONS), "What goes wrong": list(_TROUBLES)},
    experiment=_one_failure,
    outcome=_was_it_retried,
)


def _replay(caller: Caller, answer: str) -> dict[str, int]:
    """Call `replay` with both pages answering like this, and count the requests for each."""
    urls = [Page(url, answer).script() for url in (URL, OTHER_URL)]
    caller["replay"]()
    caller.settle()
    return {url: site.requests(url) for url in urls}


def _was_requested(requests: Mapping[str, int], a: int, b: int, when: str) -> None:
    for (url, asked), due in zip(requests.items(), (a, b), strict=True):
        reason = f"{when}, {short_url(url)} was requested {counted(asked, 'time')}, not {due}"
        require(asked == due, reason)


def _alerts(caller: Caller, due: int) -> None:
    raised = caller["redis_client"].llen("alerts")
    require(raised == due, f"it raised {counted(raised, 'alert')}, not {due}")


def _fails_with(order: Order, error: str) -> None:
    stored = order.stored
    require(stored.state, f"the result {stored}")
    require(must.is_failure(stored, error), f"the backend says {stored}, not FAILURE {error}")


def _back_for_the_last_attempt(caller: Caller) -> None:
    caller.order("crawl", Page(URL, "down busy ok", retry_after=1).script())
    requests = _replay(caller, "ok")
    must.retry(order := caller.wait_for_all(URL))
    must.end_in(order, "SUCCESS", repr(f"The page at {URL}"))
    _alerts(caller, 0)
    _was_requested(requests, 0, 0, "in a replay with nothing to do")


def _stays_down(caller: Caller) -> None:
    order = caller.order("crawl", Page(URL, "down").script())
    must.request(order, 3, 3)
    _fails_with(order, "SiteDown")
    _alerts(caller, 1)


def _gone_and_delivered_twice(caller: Caller) -> None:
    first = caller.order("crawl", Page(URL, "gone").script())
    caller["crawl"].apply_async([URL], task_id=first.task_id)
    order = caller.wait_for_all(URL)
    require(not order.trace.retries, "it retried, which cannot help")
    must.request(order, 1, 2)
    _fails_with(order, "NotFound")
    _alerts(caller, 1)


def _killed(caller: Caller) -> None:
    caller.order("crawl", Page(URL, "kill ok").script())
    requests = _replay(caller, "ok")
    _alerts(caller, 1)
    _was_requested(requests, 1, 0, "in the replay")


def _replayed_three_times(caller: Caller) -> None:
    for _ in range(2):
        caller.order("crawl", Page(URL, "garbled").script())
    caller["crawl"].delay(url=Page(OTHER_URL, "down").script())
    caller.settle()
    _was_requested(_replay(caller, "down"), 6, 3, "in a replay with the site still down")
    _was_requested(_replay(caller, "ok"), 2, 1, "in the next replay")
    _was_requested(_replay(caller, "ok"), 0, 0, "in a replay after all had succeeded")
    _alerts(caller, 6)


_situation = functools.partial(
    situation, promises=[must.not_swallow_a_retry, must.send_one_retry_at_a_time], most_attempts=48
)

alert_and_replay = Exercise(
    situations=[
        _situation("A site that is back for the last attempt", _back_for_the_last_attempt),
        _situation("A site that stays down", _stays_down),
        _situation(
            "A page that is gone, in a message that is delivered twice", _gone_and_delivered_twice
        ),
        _situation("A killed process", _killed),
        _situation(
            "Three failed orders for two pages, replayed three times", _replayed_three_times
        ),
    ],
)
