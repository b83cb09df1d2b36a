"""Review your own code. The package under review is `notebooks/newscrawler`."""

import functools

from retrylab.course import _retry_checks as checks
from retrylab.course._site import Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.caller import Order, require
from retrylab.grading.exercise import Exercise

lesson = Lesson(
    minutes=20,
    show_live=(
        "Let the room apply the checklist to the four hits. Then run the audit, and read the call"
        " path from `fetch_article` downwards."
    ),
    wrong_predictions=(
        "Most clear both hits, or suspect `fetch_robots`, where a broad handler is in plain view."
        " Few ask who calls the helper. Later they suspect `fetch_robots` again, and it is fine."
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

out_of_retries = Question(
    "The site stays down. How does `fetch_robots` end?",
    [
        Choice(
            "In SUCCESS, with `''`: the broad handler catches the last error.",
            "It would, if `retry` were called in the body of the `try`.",
            shows=r"backend: SUCCESS",
        ),
        Choice(
            "In FAILURE, with `SiteDown`, as it should.",
            "Both `Retry` and the last error are raised where no handler covers them.",
            shows=r"backend: FAILURE SiteDown",
            right=True,
        ),
        Choice(
            "In FAILURE, with `MaxRetriesExceededError`, and the site's error is lost.",
            "That is what `retry` raises when it is given no `exc`.",
            shows=r"MaxRetriesExceededError",
        ),
    ],
)

FEED, OTHER_FEED = "https://example.com/feed", "https://example.com/news/feed"


def _feed(url: str, answers: str, retry_after: float = 120) -> Page:
    return Page(url, answers, retry_after, links=[url.replace("feed", "a")])


def _check_feed(order: Order, feed: Page) -> None:
    must.not_mark_failed_while_retrying(order)
    checks.retries_if_worth_it(order, feed)
    checks.waits_as_asked(order, feed)
    checks.retries_at_most_twice(order)
    if checks.last_answer(order) == "ok":
        reason = "the URL was marked failed before the feed was fetched"
        require("failed" not in order.marks, reason)
        must.succeed(order, feed.links)
    else:
        must.give_up(order)


_feeds = functools.partial(checks.each_page, "fetch_feed", _check_feed)

act_on_the_findings = Exercise(
    situations=[
        _feeds("A healthy site", _feed(FEED, "ok")),
        _feeds("A rate limit", _feed(FEED, "busy ok"), _feed(OTHER_FEED, "busy busy ok", 30)),
        _feeds("One failure", _feed(FEED, "down ok")),
        _feeds(
            "A feed that is gone",
            _feed(OTHER_FEED, "busy gone"),
            _feed(FEED, "gone"),
            _feed(FEED, "ok"),
        ),
        _feeds(
            "A site that never recovers",
            _feed(FEED, "down"),
            _feed(OTHER_FEED, "busy"),
            _feed(FEED, "down busy", retry_after=60),
        ),
    ],
)
