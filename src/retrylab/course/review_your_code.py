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
        "Let the room apply the checklist to the four calls. Then run the audit, and read out the"
        " calls that lead from `fetch_article` to the retry."
    ),
    wrong_predictions=(
        "Most think that both calls are fine, or suspect `fetch_robots`, whose broad handler they"
        " can see. Few ask what calls `try_again_later`. In the second question they suspect"
        " `fetch_robots` again, though it is correct."
    ),
    discuss="What did the audit find in your own repository, and how would you confirm it?",
    cut_when_late="The exercise. Keep the last step, on the learner's own repository.",
    symptoms={
        "A task swallows its retry, and there is no `.retry(` anywhere in the task": (
            "The retry is in a helper, several calls below the handler. `retrylab audit` finds it.",
            "Ask the audit",
        ),
    },
)

what_was_missed = Question(
    "The task `fetch_robots` and the helper `try_again_later` both passed the checklist. Could"
    " the audit still find that a `Retry` from one of them is swallowed?",
    [
        Choice(
            "No: each `Retry` is sure to reach the worker.",
            "Neither function swallows its own `Retry`. But an exception travels on to the"
            " function's callers, and two handlers there swallow the one from `try_again_later`.",
            shows=r"(?s)\A(?!.*swallowed-retry)",
        ),
        Choice(
            "Yes: the `Retry` from `fetch_robots`.",
            "The `except Exception` in `fetch_robots` looks suspicious, but covers only the body"
            " of the `try`. The handlers that do swallow a `Retry` are in code that calls"
            " `try_again_later`.",
            shows=r"fetch_robots \w+ Retry",
        ),
        Choice(
            "Yes: the `Retry` from `try_again_later`.",
            "A helper's `Retry` has to get past every function that calls it. Two broad handlers"
            " catch this one, and grep showed neither.",
            shows=r"(?s)swallowed-retry.*backoff\.py:12",
            right=True,
        ),
    ],
    code="""\
def fetch_robots(self: Task, url: str) -> str:
    try:
        return site.get(url).text
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60) from err
    except Exception:
        return ""
...
def try_again_later(task: Task, error: Exception) -> NoReturn:
    wait = FIRST_WAIT * 2**task.request.retries
    raise task.retry(exc=error, countdown=wait)
""",
)

out_of_retries = Question(
    "The site stays down. How does `fetch_robots` end?",
    [
        Choice(
            "In SUCCESS, with an empty string.",
            "The task would return `''` if `retry` were called in the body of the `try`. It is"
            " called in an `except` clause, so `except Exception` does not catch the last"
            " `SiteDown`.",
            shows=r"backend: SUCCESS",
        ),
        Choice(
            "In FAILURE, with `SiteDown`.",
            "`retry` raises the last `SiteDown` inside an `except` clause, where the broad"
            " handler cannot catch it.",
            shows=r"backend: FAILURE SiteDown",
            right=True,
        ),
        Choice(
            "In FAILURE, with `MaxRetriesExceededError`.",
            "`retry` raises `MaxRetriesExceededError` only when it is given no `exc`. This call"
            " passes `exc=err`, so it raises `SiteDown`.",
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
        reason = "a feed that is fetched should never be marked failed, but this one was"
        require("failed" not in order.marks, reason)
        must.succeed(order, feed.links)
    else:
        must.give_up(order)


_feeds = functools.partial(checks.each_page, "fetch_feed", _check_feed)

act_on_the_findings = Exercise(
    situations=[
        _feeds("A healthy site", _feed(FEED, "ok")),
        _feeds("A rate limit", _feed(FEED, "busy ok"), _feed(OTHER_FEED, "busy busy ok", 30)),
        _feeds("Down once", _feed(FEED, "down ok")),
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
