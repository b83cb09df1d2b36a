"""Tests that lie."""

import re
from collections.abc import Callable, Sequence

from retrylab.course._explorer_code import with_imports
from retrylab.course._pytest_run import Ending, UnderPytest
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading.caller import BrokenPromise, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run

lesson = Lesson(
    minutes=25,
    show_live="Run the eager test on the faulty task, and then the same test on the worker.",
    wrong_predictions=(
        "Expect people to think that a direct call retries, and that the eager test takes three"
        " minutes. After that, they expect eager mode to ignore `max_retries` too."
    ),
    discuss="Does any test in your project put a message on a queue? Which task should be first?",
    cut_when_late="The question about `max_retries`, and the last two rows of the grid.",
    symptoms={
        "The tests pass, and in production the log says `Retry in 180s`": (
            "Eager mode runs a retry at once, so no test saw its delay.",
            "Eager mode",
        ),
        "A task passes its tests, and fails on the worker with `EncodeError`": (
            "Eager mode never stores a result, so it never serialises one.",
            "Which tests are honest",
        ),
        "A correct task raises `Retry`, but only in tests": (
            "`task_eager_propagates` raises `Retry` in the test instead of running the retry.",
            "Which tests are honest",
        ),
    },
    dropped=["three-ways"],
)

what_a_direct_call_does = Question(
    "The task is correct. What happens when you call it as a plain function?",
    [
        Choice(
            "It retries, and returns the links.",
            "On a worker the task would retry. But in a direct call, there is nothing to start a"
            " second attempt. `retry` sent nothing, and raised `RateLimited`.",
            shows="returned",
        ),
        Choice(
            "It raises `Retry`, and puts a retry on the queue.",
            "On a worker, `retry` sends a message and raises `Retry`. But it can tell when the"
            " task was called directly, so it sent nothing, and raised `RateLimited`.",
            shows="raised Retry",
        ),
        Choice(
            "It raises `RateLimited`, and does not retry.",
            "In a direct call, `retry` sends nothing, and raises the exception that you passed as"
            " `exc`.",
            shows=r"raised RateLimited\nrequests: 1",
            right=True,
        ),
    ],
)

what_eager_mode_says = Question(
    "On a worker, this task would retry after 180 s. What does the test do in eager mode?",
    [
        Choice(
            "It passes at once.",
            "Eager mode runs a retry immediately, and ignores its delay.",
            shows=r"passed(, within a few seconds| in 0 s| in under 10 s)",
            right=True,
        ),
        Choice(
            "It passes after three minutes.",
            "A worker would wait three minutes. But a delay is a field in a message, and eager"
            " mode sends no messages. It ran the retry immediately.",
            shows=r"passed(, after a long wait| in 1[89]0 s| in under 190 s)",
        ),
        Choice(
            "It fails, because `get()` times out.",
            "A real wait of 180 s would outlast `get(timeout=5)`. But eager mode ran both"
            " attempts immediately, so the result was ready before `delay()` returned.",
            shows="TimeoutError",
        ),
        Choice(
            "It fails with `RateLimited`.",
            "A direct call raises `RateLimited`, but eager mode does run the retry. It ran it"
            " immediately, so the test passed.",
            shows="RateLimited",
        ),
    ],
    code="""\
@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        page = site.get(url)
    except RateLimited as err:
        self.retry(exc=err, timeout=60)
    return page.links
...
def test_it_retries_after_a_rate_limit():
    site.script(url, "busy", "ok", links=["/b"])
    assert crawl.delay(url).get(timeout=5) == ["/b"]
    assert site.requests(url) == 2
""",
)

when_retries_run_out = Question(
    "The site answers every request with a rate limit. How does the task end in eager mode?",
    [
        Choice(
            "It never ends, and keeps retrying.",
            "On a worker the count of retries is in the message, and eager mode sends none. But"
            " it passes the count to each attempt itself, so the task failed after three"
            " requests.",
            shows="RecursionError",
        ),
        Choice(
            "In FAILURE, after three requests.",
            "`retry` itself checks `max_retries`, and it does so in eager mode too.",
            shows=r"eager: +FAILURE RateLimited, 3 requests\nworker: +FAILURE RateLimited, 3 ",
            right=True,
        ),
        Choice(
            "In SUCCESS, with the result `None`.",
            "Eager mode does not raise the task's error in your test by default, but it does not"
            " lose it. The result is FAILURE with `RateLimited`, as on a worker.",
            shows="eager: +SUCCESS",
        ),
    ],
    code="""\
@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        page = site.get(url)
    except RateLimited as err:
        self.retry(exc=err, timeout=60)
    return page.links
""",
)

_HEAD = "@app.task(bind=True, max_retries=2)\ndef crawl(self, url):\n"
_CORRECT = """\
    try:
        page = site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=60)
    return page.links
"""
_TASKS = {
    "No fault": _CORRECT,
    "Passes `timeout=`": _CORRECT.replace("countdown=", "timeout="),
    "Returns a set": _CORRECT.replace("page.links", "set(page.links)"),
    "Swallows `Retry`": """\
    try:
        try:
            page = site.get(url)
        except RateLimited as err:
            self.retry(exc=err, countdown=60)
        return page.links
    except Exception:
        return []
""",
    "Marks the URL first": f"""\
    if not redis_client.sadd("seen", url):
        return []
{_CORRECT}""",
}
_ON_A_WORKER = "crawl.delay(url).get(timeout=10)"
_WAYS = {
    "Direct call": "crawl(url)",
    "Eager": "crawl.apply([url]).get()",
    "Eager, propagating": "crawl.apply([url], throw=True).get()",
    "Worker": _ON_A_WORKER,
}
_TEST = """\
url = "https://example.com/a"

def test(name, get_links):
    site.script(url, "busy", "ok", links=["/b"])
    redis_client.delete("seen")
    redis_client.set("timer", 1, ex=120)  # skipped time counts
    try:
        assert "/b" in get_links(), "no links"
        assert redis_client.exists("timer"), "too late"
        verdict = "passes"
    except AssertionError as error:
        verdict = f"fails, {error}"
    except Exception as error:
        verdict = f"fails, {type(error).__name__}"
    settle()  # wait for the worker to go quiet
    print(f"{name}: {verdict}; requests: {site.requests(url)}")

"""


def _beside_a_worker(fault: str, way: str) -> Experiment:
    caller = _TEST + f'test("{way}", lambda: {_WAYS[way]})\n'
    if _WAYS[way] != _ON_A_WORKER:
        caller += f'test("Worker", lambda: {_ON_A_WORKER})\n'
    return Experiment(with_imports(_HEAD + _TASKS[fault]), caller, "--skip-delays")


def _whether_it_agrees(run: Run) -> Outcome:
    if run.error or run.trace.problem:
        return Outcome("No verdict")
    verdicts = re.findall(r": (.+); requests", run.printed)
    tested, on_a_worker = verdicts[0], verdicts[-1]
    if tested == on_a_worker:
        return Outcome("Rightly passes" if tested == "passes" else "Catches it", "good")
    if tested == "passes":
        return Outcome("Misses it", "bad")
    if on_a_worker == "passes":
        return Outcome("False alarm", "bad")
    return Outcome("Wrong reason", "open")


honest_or_not = Explorer(
    toggles={"The task": list(_TASKS), "The test": list(_WAYS)},
    experiment=_beside_a_worker,
    outcome=_whether_it_agrees,
    timeline=False,
)

_TASKS_PY = """\
import os
from celery import Celery

app = Celery("tasks", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

class RateLimited(Exception):
    def __init__(self, retry_after):
        self.retry_after = retry_after

def download(url):
    raise NotImplementedError("this would use the network: replace it in your test")

@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        download(url)
    except RateLimited as err:
        self.retry(exc=err, {delay})
    return "done"
"""


def _tests_ran(endings: Sequence[Ending]) -> None:
    for ending in endings:
        reason = f"the test should run, but pytest reports an error in `{ending.test}`"
        require(ending.how != "error", f"{reason}, with `{ending.why}`")
        reason = f"the test should finish, but `{ending.test}` {ending.why}"
        require(ending.how != "unfinished", reason)
    require(endings, "pytest should run a function named `test_...`, but no test ran")


def _tests_pass(endings: Sequence[Ending]) -> None:
    _tests_ran(endings)
    for ending in endings:
        reason = (
            f"`{ending.test}` should pass on the correct task, but it failed with `{ending.why}`"
        )
        require(ending.how != "failed", reason)


def _a_test_fails(endings: Sequence[Ending]) -> None:
    if not any(ending.how == "failed" for ending in endings):
        _tests_ran(endings)
        raise BrokenPromise("the test should catch this faulty task, but it found nothing wrong")


def _situation(name: str, delay: str, check: Callable[[Sequence[Ending]], None]) -> UnderPytest:
    return UnderPytest(name, tasks=_TASKS_PY.format(delay=delay), check=check)


catch_it = Exercise(
    situations=[
        _situation("The correct task", "countdown=err.retry_after", _tests_pass),
        _situation("A task that retries too late", "timeout=err.retry_after", _a_test_fails),
        _situation("A task that retries too soon", "countdown=0", _a_test_fails),
    ],
)
