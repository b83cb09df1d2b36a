"""The swallowed retry."""

from collections.abc import Sequence

from retrylab.course import _orders as orders
from retrylab.course import _retrying as retrying
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, first_broken
from retrylab.grading.experiment import Run

lesson = Lesson(
    minutes=15,
    show_live=(
        "Run the first two timelines, and find the row at which they part. Then step through the"
        " replay as far as the dropped write."
    ),
    wrong_predictions=(
        "Some expect attempt 1 to carry on past `self.retry()`. With the handler, most expect"
        " 'done', and those who spot the handler tend to think that it cancels the retry."
    ),
    discuss="Which of your tasks does something in a broad handler that cannot be taken back?",
    cut_when_late="The section on re-raising `Ignore`.",
    symptoms={
        "A job is reported as failed, and then its work turns up done": (
            "A broad handler caught `Retry`, and the retry ran anyway."
        ),
        "The log shows one task id that `succeeded` twice, with different results": (
            "The first attempt swallowed `Retry`, and the backend dropped the second result."
        ),
    },
)

a_plain_retry = Question(
    "No `return` follows the call to `self.retry()`. What does the caller's `get()` do?",
    [
        Choice(
            "It waits for attempt 2, and returns `'done'`.",
            "Open the result, and see what ended attempt 1.",
            shows=r"(?s)fetch, attempt 2.*get\(\) returned 'done'",
            right=True,
        ),
        Choice(
            "It returns `'done'` too soon, because attempt 1 carries on to the last line.",
            "It reads that way, but `self.retry()` does not return. Open the result to see why.",
            shows=r"(?s)get\(\) returned 'done'.*fetch, attempt 2",
        ),
        Choice(
            "It raises `SiteDown`, and the retry runs later.",
            "An attempt that asks for a retry has not failed, so there is nothing to raise yet.",
            shows=r"get\(\) raised SiteDown",
        ),
    ],
)

what_get_returns = Question(
    "The site is down for the first request only. What happens?",
    [
        Choice(
            "`get()` waits for the retry, and returns `'done'`.",
            "That is what the author meant. But `self.retry()` ends an attempt by raising, and"
            " here it raises inside a `try`.",
            shows=r"caller got: +'done'",
        ),
        Choice(
            "`get()` returns `'gave up'`, and the retry never runs.",
            "The handler does run, but it is too late to stop the retry: that message has"
            " already been sent.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "`get()` returns `'gave up'`, and then the retry runs anyway.",
            "Open the result, and look at what becomes of the retry's own return value.",
            shows=r"attempts: +2\ncaller got: +'gave up'",
            right=True,
        ),
        Choice(
            "`get()` raises `SiteDown`.",
            "The `exc` that you pass to `retry` is raised only when no retries are left.",
            shows=r"get\(\) raised SiteDown",
        ),
    ],
)

only_ignore = Question(
    "Does re-raising `Ignore` let the retry through?",
    [
        Choice(
            "Yes: a retry tells the worker to ignore the current attempt.",
            "It sounds that way, but they are two separate exceptions, and neither is a kind of"
            " the other.",
            shows="Retry reaches the worker",
        ),
        Choice(
            "No: the retry is swallowed as before.",
            "`Retry` is not an `Ignore`, so Python moves on to the next `except`.",
            shows="Retry is swallowed",
            right=True,
        ),
    ],
)

URL = "https://example.com/a"
OTHER_URL = "https://example.com/b"


def _never_marked_failed(run: Run) -> str | None:
    if any(mark.status == "failed" for mark in run.trace.of(story.Marked)):
        return "the URL was marked failed, though it was not gone and retries were left"
    return None


def _crawl(url: str, *answers: str, about: str = "") -> orders.Order:
    def kept(run: Run) -> str | None:
        return first_broken(_promises(url, answers[: retrying.budget(run) + 1]), run)

    return orders.Order(orders.script(url, *answers), f"crawl.delay({url!r}).id", [kept], about)


def _promises(url: str, answers: Sequence[str]) -> list[Promise]:
    """Each answer should be asked for once, and the last one decides how it ends."""
    promises: list[Promise] = [*retrying.ALWAYS]
    if len(answers) > 1:
        promises.append(must.retried)
    asked = must.requested(url, at_least=len(answers), at_most=len(answers))
    if answers[-1] == "ok":
        promises += [must.fetched(url), asked, must.marked(url, "ok"), _never_marked_failed]
        promises += [must.result_is("SUCCESS", "'done'")]
    else:
        promises += [asked, must.marked(url, "failed"), must.gave_up("'gave up'")]
    return promises


let_it_through = Exercise(
    situations=[
        orders.in_turn("A healthy site", _crawl(URL, "ok")),
        orders.in_turn("One failure", _crawl(URL, "down", "ok")),
        orders.in_turn(
            "A rate limit",
            _crawl(URL, "busy", "ok"),
            _crawl(OTHER_URL, "down", "busy", "ok", about="a page that needs both retries"),
        ),
        orders.in_turn(
            "A page that is gone",
            _crawl(URL, "gone"),
            _crawl(OTHER_URL, "down", "gone", about="a page that is down and then gone"),
            _crawl(URL, "ok", about="a page that has come back"),
        ),
        orders.in_turn(
            "A site that stays down",
            _crawl(URL, "down", "down", "down"),
            _crawl(OTHER_URL, "busy", "busy", "busy", about="a rate limit that never lifts"),
            _crawl(URL, "down", "ok", about="a later order for the same page"),
        ),
    ],
)
