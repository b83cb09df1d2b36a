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
    minutes=20,
    show_live="Run the eager test on the faulty task, and then the same test on the worker.",
    wrong_predictions=(
        "Expect people to think that a direct call retries, and that the eager test takes three"
        " minutes. Once it has fooled them, they trust eager mode with nothing."
    ),
    discuss="Does any test in your project put a message on a queue? Which task should be first?",
    cut_when_late="The question on a site that never lets up, and the last two rows of the grid.",
    symptoms={
        "The tests pass, and in production the log says `Retry in 180s`": (
            "Eager mode runs a retry at once, so no test saw its delay."
        ),
        "A task passes its tests, and fails on the worker with `EncodeError`": (
            "Eager mode never stores a result, so it never serialises one."
        ),
        "A correct task raises `Retry`, but only in tests": (
            "`task_eager_propagates` hands `Retry` to the test instead of running the retry."
        ),
    },
    dropped=["three-ways"],
)

what_a_direct_call_does = Question(
    "The task is correct. What does calling it as a function do?",
    [
        Choice(
            "It retries, and returns the links.",
            "Something has to start the next attempt, as a worker does. Here there is only your"
            " call.",
            shows="returned",
        ),
        Choice(
            "It raises `Retry`, and leaves a message on the queue.",
            "That is what happens inside a worker. `retry` can tell that it was called directly,"
            " and sends nothing.",
            shows="raised Retry",
        ),
        Choice(
            "It raises `RateLimited`, and nothing is retried.",
            "Called directly, `retry` raises the `exc` that you gave it, before it looks at"
            " anything else.",
            shows=r"raised RateLimited\nrequests: 1",
            right=True,
        ),
    ],
)

what_eager_mode_says = Question(
    "The task would retry after 180 s. What does the test do in eager mode?",
    [
        Choice(
            "It passes at once.",
            "With no queue, there is nowhere for a retry to wait.",
            shows=r"passed(, within a few seconds| in 0 s)",
            right=True,
        ),
        Choice(
            "It passes, but takes three minutes.",
            "That would at least be noticed. But a delay is a field in a message, and eager mode"
            " sends none.",
            shows=r"passed(, after a long wait| in 1[89]0 s)",
        ),
        Choice(
            "It fails: `get()` times out after five seconds.",
            "It would on a worker. In eager mode the task has ended before `delay()` returns,"
            " so `get()` has nothing to wait for.",
            shows="TimeoutError",
        ),
        Choice(
            "It fails with `RateLimited`, because eager mode does not retry.",
            "Eager mode does run the next attempt, which is what makes it convincing.",
            shows="RateLimited",
        ),
    ],
)

when_retries_run_out = Question(
    "The site never lifts its rate limit. How does the task end in eager mode?",
    [
        Choice(
            "It never ends: with no message, nothing counts the retries.",
            "Each eager attempt is told its number, as one on a worker is.",
            shows="RecursionError",
        ),
        Choice(
            "As on a worker: in FAILURE with `RateLimited`, after three requests.",
            "`retry` itself checks `max_retries`, and it is the same `retry` in both.",
            shows=r"eager: +FAILURE RateLimited, 3 requests\nworker: +FAILURE RateLimited, 3 ",
            right=True,
        ),
        Choice(
            "In SUCCESS with `None`: eager mode loses the last error.",
            "It keeps the error in the result, and `get()` raises it.",
            shows="eager: +SUCCESS",
        ),
    ],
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
    "`timeout=` for `countdown=`": _CORRECT.replace("countdown=", "timeout="),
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
        reason = f"pytest reports an error in `{ending.test}`, with `{ending.why}`"
        require(ending.how != "error", reason)
        require(ending.how != "unfinished", f"`{ending.test}` {ending.why}")
    require(endings, "no test ran: pytest runs functions named `test_...`")


def _tests_pass(endings: Sequence[Ending]) -> None:
    _tests_ran(endings)
    for ending in endings:
        reason = f"`{ending.test}` fails on correct code, with `{ending.why}`"
        require(ending.how != "failed", reason)


def _a_test_fails(endings: Sequence[Ending]) -> None:
    if not any(ending.how == "failed" for ending in endings):
        _tests_ran(endings)
        raise BrokenPromise("your test passes, and would let this fault through")


def _situation(name: str, delay: str, check: Callable[[Sequence[Ending]], None]) -> UnderPytest:
    return UnderPytest(name, tasks=_TASKS_PY.format(delay=delay), check=check)


catch_it = Exercise(
    situations=[
        _situation("Accepts the correct task", "countdown=err.retry_after", _tests_pass),
        _situation("Catches a retry that comes too late", "timeout=err.retry_after", _a_test_fails),
        _situation("Catches a retry that comes too soon", "countdown=0", _a_test_fails),
    ],
)
