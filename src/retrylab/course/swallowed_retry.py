"""The swallowed retry."""

from retrylab.course import _retry_checks as checks
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.steps import about, situation, step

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


@step
def _crawl(caller: Caller, url: str, answers: str) -> None:
    """Require one request for each answer that the task's retries reach, and the last's ending."""
    order = caller.order("crawl", Page(url, answers).script())
    reached = answers.split()[: checks.allowed_retries(caller["crawl"]) + 1]
    checks.lets_retry_through(order)
    if len(reached) > 1:
        must.retry(order)
    if reached[-1] == "ok":
        must.fetch(order)
    must.request(order, len(reached), len(reached))
    if reached[-1] == "ok":
        must.succeed(order)
        too_soon = any(mark.status == "failed" for mark in order.trace.of(story.Marked))
        reason = "the URL was marked failed, though it was not gone and retries were left"
        require(not too_soon, reason)
    else:
        must.give_up(order)


let_it_through = Exercise(
    situations=[
        situation("A healthy site", _crawl(URL, "ok")),
        situation("One failure", _crawl(URL, "down ok")),
        situation(
            "A rate limit",
            _crawl(URL, "busy ok"),
            about("a page that needs both retries", _crawl(OTHER_URL, "down busy ok")),
        ),
        situation(
            "A page that is gone",
            about("a page that is down and then gone", _crawl(OTHER_URL, "down gone")),
            _crawl(URL, "gone"),
            about("a page that has come back", _crawl(URL, "ok")),
        ),
        situation(
            "A site that stays down",
            _crawl(URL, "down down down"),
            about("a rate limit that never lifts", _crawl(OTHER_URL, "busy busy busy")),
            about("a later order for the same page", _crawl(URL, "down ok")),
        ),
    ],
)
