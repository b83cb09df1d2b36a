"""Tests that lie."""

from retrylab.course._pytest_run import UnderPytest, endings
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading.exercise import Exercise
from retrylab.trace.experiment import Experiment, Run
from retrylab.trace.ledger import Whereabouts

lesson = Lesson(
    minutes=20,
    show_live="Run the eager test, and then the same task on the worker.",
    wrong_predictions=(
        "Those who spot `timeout=` expect the eager test to take three minutes. Most expect a"
        " direct call to retry."
    ),
    discuss="Does any test in your project put a message on a queue? Which task should be first?",
    cut_when_late="The section on calling the task directly: the explorer covers it.",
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
)

what_eager_mode_says = Question(
    "The task would retry after 180 s. What does the test do in eager mode?",
    [
        Choice(
            "It passes at once.",
            "With no queue, there is nowhere for a retry to wait.",
            shows=r"passed, within a few seconds",
            right=True,
        ),
        Choice(
            "It passes, but takes three minutes.",
            "That would at least be noticed. But a delay is a field in a message, and eager mode"
            " sends none.",
            shows=r"passed, after a long wait",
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

what_a_direct_call_does = Question(
    "The task is correct now. What does calling it as a function do?",
    [
        Choice(
            "It retries, and returns the links.",
            "Something has to catch `Retry` and start the next attempt. A worker does, and so"
            " does eager mode. Here there is only your call.",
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

_HEAD = """\
from retrylab.crawler import RateLimited, site

@app.task(bind=True, max_retries=2)
def crawl(self, url):
"""
_CORRECT = """\
    try:
        page = site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=0.2)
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
            self.retry(exc=err, countdown=0.2)
        return page.links
    except Exception:
        return []
""",
    "Marks the URL first": f"""\
    if not redis_client.sadd("seen", url):
        return []
{_CORRECT}""",
}
_WAYS = {
    "Direct call": "links = crawl(url)",
    "Eager": "links = crawl.apply([url]).get()",
    "Eager, propagating": "links = crawl.apply([url], throw=True).get()",
    "Worker": """\
result = crawl.delay(url)
settle()  # wait for the worker to go quiet
assert result.ready(), "no result"
links = result.get(timeout=5)""",
}


def _one_test(fault: str, way: str) -> Experiment:
    run = _WAYS[way].replace("\n", "\n    ")
    caller = f"""\
url = "https://example.com/a"
site.script(url, "busy", "ok", links=["/b"])
try:
    {run}
    assert "/b" in links, "no links"
finally:
    print("requests:", site.requests(url))
"""
    return Experiment(_HEAD + _TASKS[fault], caller)


def _test_outcome(run: Run) -> Outcome:
    if run.error is None:
        return Outcome("passes", "good")
    for message, where in run.trace.unfinished.items():
        if where is Whereabouts.SCHEDULED:
            return Outcome(f"fails: {message.delay:g} s away", "bad")
    why = run.error.removeprefix("AssertionError: ").partition(":")[0]
    return Outcome(f"fails: {why}", "bad")


three_ways = Explorer(
    toggles={"The task": list(_TASKS), "The test": list(_WAYS)},
    experiment=_one_test,
    outcome=_test_outcome,
    share_workers=True,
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


def _tests_ran(run: Run) -> str | None:
    for ending in endings(run):
        if ending.how == "error":
            return f"pytest reports an error in `{ending.test}`, with `{ending.why}`"
        if ending.how == "unfinished":
            return f"`{ending.test}` {ending.why}"
    return None if endings(run) else "no test ran: pytest runs functions named `test_...`"


def _tests_pass(run: Run) -> str | None:
    for ending in endings(run):
        if ending.how == "failed":
            return f"`{ending.test}` fails on correct code, with `{ending.why}`"
    return None


def _a_test_fails(run: Run) -> str | None:
    if any(ending.how == "failed" for ending in endings(run)):
        return None
    return _tests_ran(run) or "your test passes, and would let this fault through"


catch_it = Exercise(
    situations=[
        UnderPytest(
            "Accepts the correct task",
            promises=[_tests_ran, _tests_pass],
            tasks=_TASKS_PY.format(delay="countdown=err.retry_after"),
        ),
        UnderPytest(
            "Catches a retry that comes too late",
            promises=[_a_test_fails],
            tasks=_TASKS_PY.format(delay="timeout=err.retry_after"),
        ),
        UnderPytest(
            "Catches a retry that comes too soon",
            promises=[_a_test_fails],
            tasks=_TASKS_PY.format(delay="countdown=0"),
        ),
    ],
)
