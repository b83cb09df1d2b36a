"""Handler placement."""

from collections.abc import Callable

from retrylab.course import _placements as placements
from retrylab.course import _retry_checks as checks
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import about, situation, step

lesson = Lesson(
    minutes=30,
    show_live=(
        "In the first explorer, keep `except Exception` and step through the seven places. Ask the"
        " room whether each one is safe before you click."
    ),
    wrong_predictions=(
        "Many think that any retry inside an `except` is safe, or that a `try` also catches what"
        " its own handlers raise. Those who write `raise self.retry()` often believe that it"
        " protects them."
    ),
    discuss="Which of your decorators and context managers could catch a task's `Retry`?",
    cut_when_late='The second explorer, and "When the retry finishes first".',
    symptoms={
        "Some of a task's retries work, and others end in a wrong result": (
            "One retry is raised in the body of a `try` with a broad handler, and the other is"
            " not.",
            "Why",
        ),
        "An alert goes out for each retry, though the task's result is right": (
            "A broad handler with no guard also catches `Retry`, and sends the alert before it"
            " re-raises.",
            "A handler that raises",
        ),
        "A caller was told that a task failed, and the backend now says SUCCESS": (
            "A handler turned `Retry` into another exception, and the retry overwrote the failure.",
            "A handler that raises",
        ),
    },
)

which_retries = Question(
    "The site fails once in each run. Which of the two `Retry` exceptions reaches the worker?",
    [
        Choice(
            "Both of them.",
            "Both retries are in an `except` clause, but the one for `RateLimited` is also in the"
            " body of the outer `try`.",
            shows=r"(?s)Retry reaches the worker.*Retry reaches the worker",
        ),
        Choice(
            "Neither of them.",
            "`except Exception` comes after both retries, but it covers only the body of its"
            " `try`, and not the `SiteDown` clause.",
            shows=r"(?s)Retry is swallowed.*Retry is swallowed",
        ),
        Choice(
            "Only the one for `RateLimited`.",
            "The `RateLimited` retry has its own `try`, but that is in the body of the outer one,"
            " whose `except Exception` catches it.",
            shows=r"(?s)429[^\n]*\n(?:[^\n]+\n)*?[^\n]*Retry reaches the worker",
        ),
        Choice(
            "Only the one for `SiteDown`.",
            "An exception that is raised in one `except` clause skips the other clauses of the"
            " same `try`.",
            shows=r"(?s)Retry is swallowed.*503.*Retry reaches the worker",
            right=True,
        ),
    ],
    code="""\
try:
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=30)
    ...
except SiteDown as err:
    self.retry(exc=err, countdown=30)
except Exception:
    mark_failed(url)
    return "gave up"
""",
)

_DOWNLOAD = """\
def download(task, url):
    ...
    except SiteDown as err:
        task.retry(exc=err, countdown=30)
    ...
    return "done"
"""

the_same_exception = Question(
    "`fetch_and_mark` has no guard, but it re-raises whatever it catches. The site is down once."
    " What does the caller get?",
    [
        Choice(
            "The exception `Retry`.",
            "The handler does re-raise `Retry`. But the worker never treats `Retry` as a failure,"
            " whichever line raised it last.",
            shows=r"caller got: +Retry",
        ),
        Choice(
            "The exception `SiteDown`.",
            "The site did raise `SiteDown`, but `download` caught it. The exception that this"
            " handler catches and re-raises is `Retry`.",
            shows=r"caller got: +SiteDown",
        ),
        Choice(
            "The value `'done'`.",
            "A bare `raise` passes the same `Retry` on to the worker, so `get()` waits for the"
            " retry.",
            shows=r"caller got: +'done'",
            right=True,
        ),
    ],
    code=_DOWNLOAD
    + """
def fetch_and_mark(self, url):
    try:
        return download(self, url)
    except Exception:
        mark_failed(url)
        raise
""",
)

another_exception = Question(
    "`fetch_and_wrap` turns whatever it catches into a `RuntimeError`. The site is down once. What"
    " does the caller get, and what is the task's state in the end?",
    [
        Choice(
            "The `RuntimeError`, and FAILURE.",
            "FAILURE is stored, but the retry was already sent, and its SUCCESS overwrites that.",
            shows=r"backend says: +FAILURE",
        ),
        Choice(
            "The `RuntimeError`, and SUCCESS.",
            "The caller reads attempt 1's FAILURE. The retry was already sent, and its SUCCESS"
            " overwrites that.",
            shows=r"caller got: +RuntimeError.*\nbackend says: +SUCCESS",
            right=True,
        ),
        Choice(
            "The value `'done'`, and SUCCESS.",
            "`from err` keeps `Retry` as the cause, but the worker looks only at the"
            " `RuntimeError` that reaches it.",
            shows=r"caller got: +'done'",
        ),
    ],
    code=_DOWNLOAD
    + """
def fetch_and_wrap(self, url):
    try:
        return download(self, url)
    except Exception as err:
        raise RuntimeError("could not fetch") from err
""",
)


_DOWN_ONCE = f"""\
url = "{URL}"
site.script(url, "down", "ok")
result = fetch.delay(url)
"""
_READ_THE_RESULT = """\
settle()  # attempt 1 is over, and attempt 2 is not yet due
if result.ready():
    result.get(timeout=10)
"""

_HANDLERS = {
    "`except Exception`": "except Exception:",
    "bare `except:`": "except:",
    "re-raises only `Ignore`": "except Ignore:\n    raise\nexcept Exception:",
    "guarded by `TaskPredicate`": "except TaskPredicate:\n    raise\nexcept Exception:",
}
_CALLS = {"`self.retry()`": "self.retry", "`raise self.retry()`": "raise self.retry"}


def _first_attempt(code: str, caller: str = _DOWN_ONCE) -> Experiment:
    """Run attempt 1 only. To skip the countdown, each setting would need a worker of its own."""
    return Experiment(code, caller, awaited_delay=0)


def _fate_of_the_retry(run: Run) -> Outcome:
    trace = run.trace
    if len(trace.retries) != 1 or len(trace.attempts) != 1:
        return Outcome(f"{len(trace.retries)} retries, {len(trace.attempts)} attempts", "open")
    return Outcome("swallowed", "bad") if trace.swallowed_retries else Outcome("safe", "good")


explorer = Explorer(
    toggles={
        "Where the retry is raised": list(placements.PLACES),
        "The handler": list(_HANDLERS),
        "The call": list(_CALLS),
    },
    experiment=lambda place, handler, call: _first_attempt(
        placements.with_handler(place, _HANDLERS[handler], _CALLS[call])
    ),
    outcome=_fate_of_the_retry,
    share_workers=True,
)

_OTHER_CATCHERS: dict[str, Callable[[str], str]] = {
    "`suppress`": placements.with_suppress,
    "`return` in `finally`": placements.with_return_in_finally,
    "broadest handler": lambda place: placements.with_handler(place, "except BaseException:"),
    "guarded by `Retry`": lambda place: placements.with_handler(
        place, "except Retry:\n    raise\nexcept BaseException:"
    ),
}

other_catchers = Explorer(
    toggles={
        "Where the retry is raised": list(placements.PLACES),
        "What stands in its way": list(_OTHER_CATCHERS),
    },
    experiment=lambda place, catcher: _first_attempt(
        _OTHER_CATCHERS[catcher](place), _DOWN_ONCE + _READ_THE_RESULT
    ),
    outcome=_fate_of_the_retry,
    share_workers=True,
)


def _crawl(caller: Caller, page: str, icon: str, url: str = URL) -> tuple[Order, Order]:
    """Crawl a page and an icon that answer like this, and return the order as each saw it."""
    icon_url = Page(f"{url}/icon.png", icon).script()
    order = caller.order("crawl", Page(url, page).script())
    checks.lets_retry_through(order)
    return order, order.for_url(icon_url)


@step
def _gets_both(caller: Caller, page: str, icon: str, url: str = URL) -> None:
    order, its_icon = _crawl(caller, page, icon, url)
    if outages := f"{page} {icon}".count("down"):
        must.retry(order)
    if outages <= checks.allowed_retries(caller["crawl"]):
        reason = "the page and its icon should both be fetched, but the icon was never fetched"
        require(must.was_fetched(its_icon), reason)
        must.succeed(order)


@step
def _does_without_the_icon(caller: Caller, icon: str) -> None:
    order, _ = _crawl(caller, "ok", icon)
    must.succeed(order)


@step
def _gives_up(caller: Caller, page: str) -> None:
    order, _ = _crawl(caller, page, "ok")
    if page == "down":
        _used_its_retries(caller, order)
    must.give_up(order)
    if page == "gone":
        must.request(order, at_most=1)


def _retries_the_icon(caller: Caller) -> None:
    _, icon = _crawl(caller, "ok", "down")
    _used_its_retries(caller, icon)  # no promise says how this one ends


def _used_its_retries(caller: Caller, order: Order) -> None:
    requests = checks.allowed_retries(caller["crawl"]) + 1
    must.retry(order)
    must.request(order, requests, requests)


clear_the_way = Exercise(
    situations=[
        situation("A healthy site", _gets_both("ok", "ok")),
        situation("The page is down once", _gets_both("down ok", "ok")),
        situation(
            "The icon is down once",
            _gets_both("ok", "down ok"),
            about(
                "another page, which is down once too", _gets_both("down ok", "down ok", OTHER_URL)
            ),
        ),
        situation(
            "The icon is gone",
            _does_without_the_icon("gone"),
            about("an icon that is down and then gone", _does_without_the_icon("down gone")),
        ),
        situation(
            "The page is gone",
            _gives_up("gone"),
            about("a page that is down and then gone", _gives_up("down gone")),
            about("a page that has come back", _gets_both("ok", "ok")),
        ),
        situation(
            "The page or the icon stays down",
            about("the page", _gives_up("down")),
            about("the icon", _retries_the_icon),
            about("a later order for the same page", _gets_both("down ok", "ok")),
        ),
    ],
)
