"""Review your own code. The package under review is `notebooks/newscrawler`."""

from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Situation
from retrylab.trace.experiment import Run

lesson = Lesson(
    minutes=20,
    show_live=(
        "Let the room apply the checklist to the four hits. Then run the audit, and read the call"
        " path from `fetch_article` downwards."
    ),
    wrong_predictions=(
        "Most clear both hits, or suspect `fetch_robots`, where a broad handler is in plain view."
        " Few ask who calls the helper."
    ),
    discuss="What did the audit find in your own repository, and how would you confirm it?",
    cut_when_late="The exercise. Keep the last step, on the learner's own repository.",
    symptoms={
        "A task swallows its retry, and there is no `.retry(` anywhere in the task": (
            "The retry is in a helper, several calls below the handler. `retrylab audit` finds it."
        ),
    },
)

what_was_missed = Question(
    "The checklist passed two of the four hits. Can the `Retry` of either be swallowed?",
    [
        Choice(
            "No: neither is in the body of a `try` with a broad handler.",
            "Not in its own function. But an exception does not stop at the end of a function.",
            shows=r"(?s)\A(?!.*swallowed-retry)",
        ),
        Choice(
            "Yes, the one in `fetch_robots`, by the `except Exception` below it.",
            "That handler covers the body of the `try`, and not the `except` clause above it.",
            shows=r"fetch_robots \w+ Retry",
        ),
        Choice(
            "Yes, the one in `backoff.py`, by a handler that grep did not show.",
            "There are two such handlers. Open the result, and follow the calls from each.",
            shows=r"(?s)swallowed-retry.*backoff\.py:12",
            right=True,
        ),
    ],
)

URL = "https://example.com/feed"
LINKS = ["https://example.com/a"]
RETRY_AFTER = 0.3


def _fetch_feed(*answers: str) -> str:
    return (
        f"site.script({URL!r}, *{answers!r}, links={LINKS!r}, retry_after={RETRY_AFTER})\n"
        f"fetch_feed.delay({URL!r})"
    )


def _waits_as_asked(run: Run) -> str | None:
    wait = min(retry.delay for retry in run.trace.retries)
    if wait < RETRY_AFTER:
        return f"the site asked for {RETRY_AFTER:g} s, and the retry waited {wait:g} s"
    return None


_RETRIES = [
    must.not_failed_while_retrying,
    must.nothing_left_waiting,
    must.retried,
    must.no_retry_swallowed,
]
_FETCHES = [must.fetched(URL), must.marked(URL, "ok"), must.result_is("SUCCESS", repr(LINKS))]
_GIVES_UP = [must.marked(URL, "failed"), must.result_is("SUCCESS", "[]")]


act_on_the_findings = Exercise(
    situations=[
        Situation("A healthy site", _fetch_feed("ok"), [must.requested(URL, at_most=1), *_FETCHES]),
        Situation("One failure", _fetch_feed("down", "ok"), [*_RETRIES, *_FETCHES]),
        Situation(
            "A rate limit", _fetch_feed("busy", "ok"), [*_RETRIES, _waits_as_asked, *_FETCHES]
        ),
        Situation(
            "A feed that is gone", _fetch_feed("gone"), [must.requested(URL, at_most=1), *_GIVES_UP]
        ),
        Situation(
            "A site that never recovers",
            _fetch_feed("down", "busy"),
            [*_RETRIES, must.requested(URL, at_least=3, at_most=3), *_GIVES_UP],
        ),
    ],
)
