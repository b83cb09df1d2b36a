"""Time limits."""

import functools

from retrylab.course import _retry_checks as checks
from retrylab.course._explorer_code import FETCH_AND_MARK, GIVE_UP, GUARD, task_code
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=20,
    show_live="The explorer. Follow `except Exception` across the three pools, under each limit.",
    wrong_predictions=(
        "Most expect the guard to pass the soft limit, since it comes from Celery. Having seen the"
        " handler catch it, they expect the same on gevent. Then they expect gevent to cut the"
        " slow `finally` off, as prefork did."
    ),
    discuss="Which pool does each of your queues run on, and which limits does it ignore?",
    cut_when_late='"What a task can do on gevent", and the solo pool.',
    symptoms={
        "A task that ran out of time is recorded as SUCCESS": (
            "A broad handler caught `SoftTimeLimitExceeded`."
        ),
        "A task fails with `TimeLimitExceeded`, and its error handler never ran": (
            "A hard limit ends a task with an exception that `except Exception` does not catch."
        ),
        "A task runs far past its time limit": (
            "The threads and solo pools enforce no limit. gevent has no soft limit, and cannot"
            " interrupt code that computes."
        ),
    },
)

soft_limit = Question(
    "The site never answers. What does the backend say in the end?",
    [
        Choice(
            "FAILURE, with `SoftTimeLimitExceeded`: the guard lets Celery's exceptions through.",
            "The guard lets through only a `TaskPredicate`, and this exception is not one.",
            shows=r"backend says: +FAILURE SoftTimeLimitExceeded",
        ),
        Choice(
            "SUCCESS, with `'gave up'`.",
            "The limit arrives as an ordinary exception, in the body of the `try`.",
            shows=r"backend says: +SUCCESS 'gave up'",
            right=True,
        ),
        Choice(
            "FAILURE, with `TimeLimitExceeded`: the soft limit warns, and the hard one stops it.",
            "The worker does log a warning, but it also raises an exception inside the task.",
            shows=r"backend says: +FAILURE TimeLimitExceeded",
        ),
    ],
)

on_gevent = Question(
    "The same task and the same silent site, on gevent. What happens?",
    [
        Choice(
            "As before: the handler marks the URL, and the result is `'gave up'`.",
            "That took a soft limit, and this pool has none.",
            shows=r"backend says: +SUCCESS 'gave up'",
        ),
        Choice(
            "The hard limit fails the task, and the handler marks the URL on the way out.",
            "The hard limit does raise inside the task, but what it raises is not an `Exception`.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
        ),
        Choice(
            "The hard limit fails the task, and the URL gets no mark.",
            "The handler that caught too much on prefork catches too little here.",
            shows=r"FAILURE.*\nbookkeeping says: +no mark",
            right=True,
        ),
    ],
)

slow_finally = Question(
    "The site never answers. On gevent, what becomes of `fetch_and_tidy`'s slow `finally`?",
    [
        Choice(
            "It runs to its end and marks the URL, and then the task fails.",
            "`Timeout` is raised once, and nothing stops the task after that.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
            right=True,
        ),
        Choice(
            "It is cut off before the mark, as on prefork.",
            "Prefork kills the task's process. On gevent that would kill the whole worker.",
            shows=r"bookkeeping says: +no mark",
        ),
        Choice(
            "It marks the URL, and so swallows the limit: the task is a SUCCESS.",
            "A `finally` swallows an exception only if it returns, and this one does not.",
            shows=r"backend says: +SUCCESS",
        ),
    ],
)


_HANDLERS = {
    "no handler": "",
    "`except Exception`": GIVE_UP,
    "guarded by `TaskPredicate`": GUARD + GIVE_UP,
    "re-raises the soft limit": "except SoftTimeLimitExceeded:\n    mark_failed(url)\n    raise\n",
}
_LIMITS = {"a soft limit": "soft_time_limit", "a hard limit": "time_limit"}

_SLOW_PAGE = f"""\
url = "{URL}"
site.script(url, "slow", seconds=2)
result = fetch.delay(url)
settle()  # until the worker has finished
print("state: ", result.state)
print("result:", repr(result.result))
print("mark:  ", status(url))
"""


def _fetch_slow_page(pool: str, handler: str, limit: str) -> Experiment:
    head = f"@app.task({_LIMITS[limit]}=0.5)\ndef fetch(url):"
    code = task_code(head, FETCH_AND_MARK, _HANDLERS[handler])
    # A slot for each setting that shares the pool's worker, so that they wait side by side.
    slots = len(_HANDLERS) * len(_LIMITS)
    return Experiment(code, _SLOW_PAGE, f"--pool {pool} --concurrency {slots}")


def _fate_of_the_limit(run: Run) -> Outcome:
    result, marks = run.trace.result, story.marks(run.trace, URL)
    if marks == ["ok"]:
        return Outcome("limit ignored", "open")
    if result.state == "SUCCESS":
        return Outcome("swallowed: SUCCESS", "bad")
    if marks:
        return Outcome(f"{result.state}, marked", "good")
    return Outcome(f"{result.state}, no mark")


explorer = Explorer(
    toggles={
        "The pool": ["prefork", "gevent", "threads"],
        "The handler": list(_HANDLERS),
        "The limit": list(_LIMITS),
    },
    experiment=_fetch_slow_page,
    outcome=_fate_of_the_limit,
    share_workers=True,
    timeline=False,  # how much a killed process gets to record depends on the machine's load
)

_SLOW_SECONDS = 4


def _check_page(order: Order, page: Page) -> None:
    must.not_mark_failed_while_retrying(order)
    checks.retries_if_worth_it(order, page)
    match checks.last_answer(order):
        case "ok":
            must.succeed(order)
        case "gone":
            must.give_up(order)
        case _:
            checks.not_left_ok(order)


def _slow_page(name: str, pool: str, outages: int = 0) -> Situation:
    """Return a situation in which a limit, or the request's own `timeout`, must stop a request."""

    def crawl(caller: Caller) -> None:
        # It answers in the end, so that a repair that retries it does not wait for each limit.
        page = Page(URL, "down " * outages + "slow ok", seconds=_SLOW_SECONDS)
        order = caller.order("crawl", page.script())
        timed_out = any(raised.exception == "TimedOut" for raised in order.trace.of(ev.Raised))
        why = ": its TimedOut is a kind of SiteDown" if timed_out else ""
        require(len(order.trace.retries) <= outages, f"the slow page was retried{why}")
        must.request(order, outages + 1, outages + 1)
        reason = f"the page takes {_SLOW_SECONDS} s, and nothing stopped the request"
        require(order.marks[-1:] != ["ok"], reason)
        must.end_in(order, "FAILURE")
        must.mark(order, "failed")

    return situation(name, crawl, options=f"--pool {pool}", time_limit=None)


_pages = functools.partial(checks.each_page, "crawl", _check_page)

on_both_pools = Exercise(
    situations=[
        _pages("A healthy site", Page(URL)),
        _pages("An outage", Page(URL, "down ok"), Page(OTHER_URL, "down down down ok")),
        _slow_page("A slow page, on prefork", "prefork"),
        _slow_page("A slow page, on gevent", "gevent"),
        _slow_page("An outage and then a slow page, on gevent", "gevent", outages=1),
        _pages("A page that is gone", Page(URL, "gone"), Page(OTHER_URL, "down gone"), Page(URL)),
    ],
)
