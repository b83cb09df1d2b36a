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
    minutes=30,
    show_live="The explorer. Follow `except Exception` across the three pools, under each limit.",
    wrong_predictions=(
        "Most expect the guard to let the soft limit's exception through, since it comes from"
        " Celery. Once they have seen the handler catch it, they expect the same on gevent. Then"
        " they expect gevent to interrupt the slow `finally`, as prefork did."
    ),
    discuss="Which pool does each of your queues run on, and which limits does it ignore?",
    cut_when_late='"Three more tasks on gevent", and the solo pool.',
    symptoms={
        "A task that ran out of time is recorded as SUCCESS": (
            "A broad handler caught `SoftTimeLimitExceeded`.",
            "The soft limit",
        ),
        "A task fails with `TimeLimitExceeded`, and its error handler never ran": (
            "A hard limit ends a task with an exception that `except Exception` does not catch.",
            "The hard limit",
        ),
        "A task runs far past its time limit": (
            "The threads and solo pools enforce no limit. gevent has no soft limit, and cannot"
            " interrupt code that keeps the CPU busy.",
            "Every pool",
        ),
    },
)

soft_limit = Question(
    "The site never answers. What does the backend say in the end?",
    [
        Choice(
            "FAILURE, with `SoftTimeLimitExceeded`.",
            "`SoftTimeLimitExceeded` was raised, but the guard lets through only a"
            " `TaskPredicate`, and it is not one. `except Exception` caught it, and the task"
            " returned `'gave up'`.",
            shows=r"backend says: +FAILURE SoftTimeLimitExceeded",
        ),
        Choice(
            "SUCCESS, with `'gave up'`.",
            "The soft limit raised an ordinary exception inside the `try`, and `except Exception`"
            " caught it.",
            shows=r"backend says: +SUCCESS 'gave up'",
            right=True,
        ),
        Choice(
            "FAILURE, with `TimeLimitExceeded`.",
            "The soft limit sounds like a mere warning, but it raises an exception inside the"
            " task. `except Exception` caught that, and the task returned before the hard limit.",
            shows=r"backend says: +FAILURE TimeLimitExceeded",
        ),
    ],
)

on_gevent = Question(
    "Again the site never answers. What happens on gevent?",
    [
        Choice(
            "The task returns `'gave up'`, and the URL is marked failed.",
            "On prefork the handler ran because of the soft limit, which gevent ignores. The hard"
            " limit raised `Timeout`, and `except Exception` did not catch it.",
            shows=r"backend says: +SUCCESS 'gave up'",
        ),
        Choice(
            "The task fails, and the URL is marked failed.",
            "The hard limit did raise an exception inside the task. But that `Timeout` is not a"
            " subclass of `Exception`, so the handler never ran.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
        ),
        Choice(
            "The task fails, and the URL is never marked.",
            "gevent ignored the soft limit, and its hard limit raised `Timeout`, which `except"
            " Exception` does not catch.",
            shows=r"FAILURE.*\nbookkeeping says: +no mark",
            right=True,
        ),
    ],
)

slow_finally = Question(
    "The site never answers, so the task reaches its hard limit on gevent. What happens?",
    [
        Choice(
            "The URL is marked failed, and the task fails.",
            "gevent raises `Timeout` once, and does nothing more to stop the task, so the"
            " `finally` ran to its end.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
            right=True,
        ),
        Choice(
            "The URL is never marked, and the task fails.",
            "Prefork stops a `finally` by killing the task's process. On gevent that would kill"
            " the whole worker, so gevent only raises `Timeout`. The `finally` ran to its end.",
            shows=r"bookkeeping says: +no mark",
        ),
        Choice(
            "The URL is marked failed, and the task succeeds.",
            "The URL was marked. But a `finally` swallows an exception only if it returns, so"
            " `Timeout` reached the worker, and the task failed.",
            shows=r"backend says: +SUCCESS",
        ),
    ],
    code="""\
@app.task(time_limit=1)
def fetch_and_tidy(url):
    try:
        site.get(url)
    finally:
        time.sleep(0.5)  # a slow clean-up
        mark_failed(url)
""",
)


_HANDLERS = {
    "no handler": "",
    "`except Exception`": GIVE_UP,
    "`TaskPredicate` guard": GUARD + GIVE_UP,
    "re-raises the soft limit": "except SoftTimeLimitExceeded:\n    mark_failed(url)\n    raise\n",
}
_LIMITS = {"a soft limit": "soft_time_limit", "a hard limit": "time_limit"}

_SLOW_PAGE = """\
url = "{url}"
site.script(url, "slow", seconds={seconds})
result = fetch.delay(url)
settle()  # until the worker has finished
print("state: ", result.state)
print("result:", repr(result.result))
print("mark:  ", status(url))
"""


def _fetch_slow_page(pool: str, handler: str, limit: str) -> Experiment:
    head = f"@app.task({_LIMITS[limit]}=1)\ndef fetch(url):"
    code = task_code(head, FETCH_AND_MARK, _HANDLERS[handler])
    # A slot for each setting that shares the pool's worker, so that they wait side by side.
    slots = len(_HANDLERS) * len(_LIMITS)
    # Prefork times a task from another process, which a busy machine can delay until a short page
    # has arrived. A long page costs nothing there, since both limits end the request.
    caller = _SLOW_PAGE.format(url=URL, seconds=15 if pool == "prefork" else 2)
    return Experiment(code, caller, f"--pool {pool} --concurrency {slots}")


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
        why = ", because `TimedOut` is a subclass of `SiteDown`" if timed_out else ""
        reason = f"a slow page should not be retried, but the task retried it{why}"
        require(len(order.trace.retries) <= outages, reason)
        must.request(order, outages + 1, outages + 1)
        reason = f"a page that takes {_SLOW_SECONDS} s should time out, but nothing stopped it"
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
