"""Handler placement."""

from collections.abc import Callable

from retrylab.course import _orders as orders
from retrylab.course import _placements as placements
from retrylab.course import _retrying as retrying
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, first_broken
from retrylab.grading.experiment import Experiment, Run

lesson = Lesson(
    minutes=20,
    show_live=(
        "In the first explorer, keep `except Exception` and step through the seven places. Have"
        " the room call each one before you click."
    ),
    wrong_predictions=(
        "Many read any retry inside an `except` as safe, or think that a `try` covers its own"
        " handlers. Those who write `raise self.retry()` often believe that it protects them."
    ),
    discuss="Which decorators and context managers stand between your tasks and the worker?",
    cut_when_late='The second explorer, and "When the retry finishes first".',
    symptoms={
        "Some of a task's retries work, and others end in a wrong result": (
            "One retry is raised in the body of a `try` with a broad handler, and the other is not."
        ),
        "An alert goes out for each retry, though the task's result is right": (
            "A broad handler with no guard runs for `Retry` too, before it raises it again."
        ),
        "A caller was told that a task failed, and the backend now says SUCCESS": (
            "A handler turned `Retry` into another exception, and the retry overwrote the failure."
        ),
    },
)

which_retries = Question(
    "Each page fails once. Which of the two `Retry` exceptions reaches the worker?",
    [
        Choice(
            "Both: each is raised in an `except` clause, and those are out of a handler's reach.",
            "A clause is out of reach of its own `try` only. One of these two sits in the body of"
            " another.",
            shows=r"(?s)Retry reaches the worker.*Retry reaches the worker",
        ),
        Choice(
            "Neither: the `except Exception` comes after both.",
            "Coming after is not enough. A handler covers the body of its `try`, and not the"
            " clauses beside it.",
            shows=r"(?s)Retry is swallowed.*Retry is swallowed",
        ),
        Choice(
            "Only the one for `RateLimited`, which has a `try` of its own.",
            "That inner `try` is itself in the body of the outer one, so whatever leaves it meets"
            " the outer handlers.",
            shows=r"(?s)429[^\n]*\n(?:[^\n]+\n)*?[^\n]*Retry reaches the worker",
        ),
        Choice(
            "Only the one for `SiteDown`, beside the broad handler.",
            "Python picks one `except` clause of a `try`. What that clause raises goes outwards,"
            " past the others.",
            shows=r"(?s)Retry is swallowed.*503.*Retry reaches the worker",
            right=True,
        ),
    ],
)

the_same_exception = Question(
    "`fetch_and_mark` has no guard, but raises again whatever it catches. The site is down once."
    " What does the caller get?",
    [
        Choice(
            "`'done'`, from the retry.",
            "A bare `raise` sends the same `Retry` on to the worker. Look at what ran before it.",
            shows=r"caller got: 'done'",
            right=True,
        ),
        Choice(
            "`Retry`, as the task's error.",
            "The worker never takes `Retry` for a failure, whichever line raised it last.",
            shows=r"caller got: Retry",
        ),
        Choice(
            "`SiteDown`, as the task's error.",
            "`download` has dealt with that one. What reaches this handler is `Retry`.",
            shows=r"caller got: SiteDown",
        ),
    ],
)

another_exception = Question(
    "`fetch_and_wrap` turns whatever it catches into a `RuntimeError`. The site is down once."
    " What happens?",
    [
        Choice(
            "The caller is told of the error, and the task stays failed.",
            "The retry was sent before the handler ran, and only SUCCESS is safe from later"
            " writes.",
            shows=r"backend says: +FAILURE",
        ),
        Choice(
            "The caller is told of the error, and later the backend says SUCCESS.",
            "Two people can read one task's result, and be told opposite things.",
            shows=r"caller got: +RuntimeError.*\nbackend says: +SUCCESS",
            right=True,
        ),
        Choice(
            "The caller gets `'done'`: the worker finds the `Retry` behind the new exception.",
            "The worker looks at the exception that reaches it, and not at that one's cause.",
            shows=r"caller got: +'done'",
        ),
    ],
)

URL = "https://example.com/a"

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
    """To skip the countdown, each of the 84 settings would need a worker of its own."""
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
    "`suppress(Exception)`": placements.with_suppress,
    "`return` in `finally`": placements.with_return_in_finally,
    "`except BaseException`": lambda place: placements.with_handler(place, "except BaseException:"),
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

OTHER_URL = "https://example.com/b"


def _icon_of(url: str) -> str:
    return f"{url}/icon.png"


def _crawl(
    page: list[str], icon: list[str], promises: list[Promise], about: str = "", url: str = URL
) -> orders.Order:
    scripts = orders.script(url, *page) + orders.script(_icon_of(url), *icon)
    return orders.Order(scripts, f"crawl.delay({url!r}).id", [*retrying.ALWAYS, *promises], about)


def _done(url: str = URL) -> list[Promise]:
    return [must.fetched(url), must.marked(url, "ok"), must.result_is("SUCCESS", "'done'")]


def _has_both(url: str = URL) -> list[Promise]:
    def icon_fetched(run: Run) -> str | None:
        return "the icon was never fetched" if must.fetched(_icon_of(url))(run) else None

    return [icon_fetched, *_done(url)]


def _uses_its_retries(url: str) -> list[Promise]:
    def promise(run: Run) -> str | None:
        requests = retrying.budget(run) + 1
        return must.requested(url, at_least=requests, at_most=requests)(run)

    return [must.retried, promise]


def _given_two_retries(promises: list[Promise]) -> Promise:
    return lambda run: first_broken(promises, run) if retrying.budget(run) == 2 else None


_RECOVERS = [must.retried, *_has_both()]
_FAILS = [must.marked(URL, "failed"), must.gave_up()]


clear_the_way = Exercise(
    situations=[
        orders.in_turn("A healthy site", _crawl(["ok"], ["ok"], _has_both())),
        orders.in_turn("The page is down once", _crawl(["down", "ok"], ["ok"], _RECOVERS)),
        orders.in_turn(
            "The icon is down once",
            _crawl(["ok"], ["down", "ok"], _RECOVERS),
            _crawl(
                ["down", "ok"],
                ["down", "ok"],
                [must.retried, _given_two_retries(_has_both(OTHER_URL))],
                "another page, which is down once too",
                OTHER_URL,
            ),
        ),
        orders.in_turn(
            "The icon is gone",
            _crawl(["ok"], ["gone"], _done()),
            _crawl(["ok"], ["down", "gone"], _done(), "an icon that is down and then gone"),
        ),
        orders.in_turn(
            "The page is gone",
            _crawl(["gone"], ["ok"], [*_FAILS, must.requested(URL, at_most=1)]),
            _crawl(["down", "gone"], ["ok"], _FAILS, "a page that is down and then gone"),
            _crawl(["ok"], ["ok"], _has_both(), "a page that has come back"),
        ),
        orders.in_turn(
            "The page or the icon stays down",
            _crawl(["down"], ["ok"], [*_uses_its_retries(URL), *_FAILS], "the page"),
            # No promise says how this one ends.
            _crawl(["ok"], ["down"], _uses_its_retries(_icon_of(URL)), "the icon"),
            _crawl(["down", "ok"], ["ok"], _RECOVERS, "a later order for the same page"),
        ),
    ],
)
