"""autoretry_for."""

import functools

from retrylab.course import _retry_checks as checks
from retrylab.course._explorer_code import FETCH_AND_MARK, GIVE_UP, GUARD, fetch_once, task_code
from retrylab.course._site import OTHER_URL, URL, WORTH_RETRYING, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.caller import Order
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live="Run the second task. Ask which exception would have to get past its handler.",
    wrong_predictions=(
        "On the first task, some expect `get()` to raise `SiteDown`. On the second, most expect"
        " the guard to let a retry through, or expect a swallowed retry to run anyway."
    ),
    discuss="Which of your tasks list `Exception` in `autoretry_for`? What if one has a bug?",
    cut_when_late='"Retrying on every exception", with its explorer.',
    symptoms={
        "A task has `autoretry_for`, and never retries": (
            "A handler inside the task catches the error before Celery can see it.",
            "Why",
        ),
        "A task has `retry_backoff`, and every retry waits 180 s": (
            "The task calls `self.retry()` itself. `retry_backoff` works only with"
            " `autoretry_for`.",
            "How long it waits",
        ),
    },
    dropped=["explorer", "signals"],
)

no_handler = Question(
    "The site is down for the first request only, and `fetch` does not catch `SiteDown`. What"
    " does `get()` do?",
    [
        Choice(
            "It waits for a retry, and returns `'done'`.",
            "Celery caught `SiteDown` as it left your function, and stored RETRY, so `get()` kept"
            " waiting.",
            shows=r"caller got: +'done'",
            right=True,
        ),
        Choice(
            "It raises `SiteDown`, and a retry fetches the page later.",
            "`SiteDown` did leave your function. But `get()` raises only when the backend holds"
            " FAILURE, and Celery stored RETRY instead. So `get()` waited, and returned `'done'`.",
            shows=r"caller got: .*SiteDown",
        ),
        Choice(
            "It raises `Retry`, to tell you to ask again later.",
            "Celery did raise `Retry`, but only to tell the worker that a retry was sent. The"
            " caller never sees it: `get()` waited, and returned `'done'`.",
            shows=r"caller got: .*Retry",
        ),
    ],
)

guarded = Question(
    "Again the site is down for the first request only. How does this task end?",
    [
        Choice(
            "It returns `'done'`, after one retry.",
            "The guard lets `Retry` through, but nothing in this function raises `Retry`. `except"
            " Exception` caught `SiteDown`, so Celery never saw an error to retry.",
            shows=r"backend says: +SUCCESS 'done'",
        ),
        Choice(
            "It returns `'gave up'`, and a retry runs anyway.",
            "A retry runs anyway only if the task called `self.retry()` first. Here nothing"
            " called `retry`: the handler caught `SiteDown` before Celery could see it.",
            shows=r"attempts: +2",
        ),
        Choice(
            "It returns `'gave up'`, and no retry runs.",
            "`except Exception` caught `SiteDown` before Celery could see it.",
            shows=r"attempts: +1\n.*\nbackend says: +SUCCESS 'gave up'",
            right=True,
        ),
    ],
)


_MARK_AND_RAISE = "except Exception:\n    mark_failed(url)\n    raise\n"
_HANDLERS = {
    "no handler": "",
    "`except Exception`": GIVE_UP,
    "`TaskPredicate` guard": GUARD + GIVE_UP,
    "raises another error": (
        'except Exception as err:\n    raise RuntimeError("could not fetch") from err\n'
    ),
    "marks, and re-raises": _MARK_AND_RAISE,
    "re-raises `SiteDown` first": "except SiteDown:\n    raise\n" + _MARK_AND_RAISE,
}
_SITES = {"down once": ("down", "ok"), "stays down": ("down",), "page is gone": ("gone",)}
_AUTORETRY = """\
@app.task(
    autoretry_for=(SiteDown,),
    retry_kwargs={"countdown": 60, "max_retries": 2},
)
def fetch(url):"""


def _retries_and_result(run: Run) -> Outcome:
    trace = run.trace
    count = {0: "no retry", 1: "1 retry"}.get(len(trace.retries), f"{len(trace.retries)} retries")
    result = trace.result.value if trace.result.state == "SUCCESS" else trace.result.state
    if any(map(story.marked_failed_while_retrying, trace.attempts)):
        return Outcome(f"{count}, marked too soon", "bad")
    not_retried = story.answers(trace, URL) == ["down"]
    if not_retried or result == "'gave up'":
        return Outcome(f"{count}, {result}", "bad")
    if not story.marks(trace, URL):
        return Outcome(f"{count}, never marked", "open")
    return Outcome(f"{count}, {result}", "good")


def _meet_the_site(handler: str, site: str) -> Experiment:
    code = task_code(_AUTORETRY, FETCH_AND_MARK, _HANDLERS[handler])
    return Experiment(code, fetch_once(*_SITES[site]), "--skip-delays")


handlers = Explorer(
    toggles={"The handler in the task": list(_HANDLERS), "The site": list(_SITES)},
    experiment=_meet_the_site,
    outcome=_retries_and_result,
)

_RAISES = {
    "`Retry`": "self.retry(countdown=60)",
    "`Ignore`": "raise Ignore()",
    "`KeyError`": 'raise KeyError("a bug")',
}
# What each adds to the decorator, and the clauses that it puts around the body.
_OBSTACLES = {
    "nothing": ("", ""),
    "`except Exception`": ("", GIVE_UP),
    "`Retry` guard": ("", f"except Retry:\n    raise\n{GIVE_UP}"),
    "`TaskPredicate` guard": ("", GUARD + GIVE_UP),
    "autoretry on `Exception`": (
        '    autoretry_for=(Exception,),\n    retry_kwargs={"countdown": 60},\n',
        "",
    ),
}


def _raise_past(obstacle: str, raised: str) -> Experiment:
    options, clauses = _OBSTACLES[obstacle]
    body = f"""\
try:
    site.get(url)
except SiteDown:
    {_RAISES[raised]}
mark_ok(url)
return "done"
"""
    decorator = f"@app.task(\n    bind=True,\n{options})" if options else "@app.task(bind=True)"
    code = task_code(f"{decorator}\ndef fetch(self, url):", body, clauses)
    # Attempt 1 tells the whole story, so a retry is left as scheduled.
    return Experiment(code, fetch_once("down", "ok"))


def _what_the_worker_did(run: Run) -> Outcome:
    first = run.trace.attempts[0]
    if first.ending is None or first.ending.how == "returned":
        return Outcome("swallowed", "bad")
    if first.ending.exception != first.of(ev.Raised)[-1].exception:
        return Outcome(f"turned into {first.ending.exception}", "bad")
    if first.retries_sent:
        return Outcome("retried", "good")
    state = run.trace.result.state
    return Outcome("left PENDING" if state == "PENDING" else state, "good")


catch_everything = Explorer(
    toggles={"What may catch it": list(_OBSTACLES), "The task raises": list(_RAISES)},
    experiment=_raise_past,
    outcome=_what_the_worker_did,
    share_workers=True,
)


def _check_page(order: Order, page: Page) -> None:
    must.not_mark_failed_while_retrying(order)
    checks.retries_if_worth_it(order, page)
    checks.waits_at_most(order, 10, after=WORTH_RETRYING)
    checks.retries_at_most_twice(order)
    match checks.last_answer(order):
        case "ok":
            must.succeed(order)
        case "gone":
            must.request(order, at_most=len(page.answers.split()))
            must.give_up(order)
        case _:
            must.fail(order)
            checks.not_left_ok(order)


_pages = functools.partial(checks.each_page, "fetch", _check_page)
# The site asks for no more than the promised ten seconds, so a repair may do as it asks.
_page = functools.partial(Page, retry_after=3)

let_it_out = Exercise(
    situations=[
        _pages("A healthy site", _page(URL)),
        _pages("One outage", _page(URL, "down ok")),
        _pages("A rate limit", _page(URL, "busy ok"), _page(OTHER_URL, "down busy ok")),
        _pages(
            "A page that is gone, at once or after an outage",
            _page(OTHER_URL, "down gone"),
            _page(URL, "gone"),
            _page(URL),
        ),
        _pages(
            "A site that stays down or busy",
            _page(URL, "down"),
            _page(OTHER_URL, "busy"),
            _page(URL, "busy down busy"),
        ),
    ],
)
