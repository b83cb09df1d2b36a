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
    minutes=20,
    show_live=(
        "Take a vote on the task with the handler, and run it. Step through the replay as far as"
        " the dropped write. Then add the guard, and show where the two runs first differ."
    ),
    wrong_predictions=(
        "Some expect attempt 1 to continue past `self.retry()`. With the handler, most expect"
        " 'done'. Those who see that it catches `Retry` tend to think that this cancels the retry."
    ),
    discuss="Which of your tasks does something in a broad handler that cannot be undone?",
    cut_when_late="The section on re-raising `Ignore`.",
    symptoms={
        "A job is reported as failed, but its work gets done later": (
            "A broad handler caught `Retry`, and the retry ran anyway.",
            "Why",
        ),
        "The log shows one task id that `succeeded` twice, with different results": (
            "The first attempt swallowed `Retry`, and the backend dropped the second result.",
            "Why",
        ),
    },
)

a_plain_retry = Question(
    "`self.retry()` has no `raise` or `return` in front of it. What does the caller's `get()` do?",
    [
        Choice(
            "It returns `'done'` at once, from attempt 1.",
            "It looks as if attempt 1 carries on, but `self.retry()` raises an exception, so"
            " attempt 1 never reaches the last two lines.",
            shows=r"(?s)get\(\) returned 'done'.*fetch, attempt 2",
        ),
        Choice(
            "It returns `'done'` later, from attempt 2.",
            "`self.retry()` ends attempt 1 by raising an exception, and `get()` waits until an"
            " attempt has a final result.",
            shows=r"(?s)fetch, attempt 2.*get\(\) returned 'done'",
            right=True,
        ),
        Choice(
            "It raises `SiteDown`, and the retry runs later.",
            "The request did fail. But a task that has asked for a retry has not failed yet, so"
            " `get()` keeps waiting.",
            shows=r"get\(\) raised SiteDown",
        ),
    ],
)

what_get_returns = Question(
    "The site is down for the first request only. What happens?",
    [
        Choice(
            "You get an alert, but `get()` returns the retry's `'done'`.",
            "The retry does return `'done'`, but too late. `except Exception` catches `Retry` in"
            " attempt 1 and returns `'gave up'`, and that ends the caller's wait.",
            shows=r"caller got: +'done'",
        ),
        Choice(
            "`get()` returns `'gave up'`, and the retry never runs.",
            "The handler does catch `Retry`. But `self.retry()` had already sent the next message,"
            " so the retry still runs.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "`get()` returns `'gave up'`, and the retry runs too.",
            "`except Exception` catches `Retry`, but only after `self.retry()` has sent the next"
            " message.",
            shows=r"attempts: +2\ncaller got: +'gave up'",
            right=True,
        ),
        Choice(
            "`get()` raises `SiteDown`, and the retry runs too.",
            "`self.retry()` raises the error that you pass as `exc` only when no retries are left."
            " Here it raises `Retry`, and the handler catches that.",
            shows=r"get\(\) raised SiteDown",
        ),
    ],
)

only_ignore = Question(
    "Does re-raising `Ignore` let the retry through?",
    [
        Choice(
            "Yes: the retry now reaches the worker.",
            "A retry does sound like a way to ignore an attempt. But `Retry` and `Ignore` are"
            " separate exceptions, and neither is a subclass of the other.",
            shows="Retry reaches the worker",
        ),
        Choice(
            "No: the retry is swallowed as before.",
            "`Retry` is not a subclass of `Ignore`, so Python moves on to `except Exception`.",
            shows="Retry is swallowed",
            right=True,
        ),
    ],
)


@step
def _crawl(caller: Caller, url: str, answers: str) -> None:
    """Require one request for each attempt, and the ending that the last answer calls for."""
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
        reason = (
            "the URL should be marked failed only when the page is gone or the retries have run"
            " out, but it was marked failed before that"
        )
        require(not too_soon, reason)
    else:
        must.give_up(order)


let_it_through = Exercise(
    situations=[
        situation("A healthy site", _crawl(URL, "ok")),
        situation("Down once", _crawl(URL, "down ok")),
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
