"""The swallowed retry."""

from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Situation

lesson = Lesson(
    minutes=15,
    show_live="Run the first timeline, and read it aloud down to the dropped write.",
    wrong_predictions=(
        "Most expect 'done', because the retry does succeed. Those who spot the handler tend to"
        " think that it cancels the retry."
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

what_get_returns = Question(
    "The site is down for the first request only. What happens?",
    [
        Choice(
            "`get()` waits a second and returns `'done'`.",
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


def _crawl(*answers: str) -> str:
    return f"site.script({URL!r}, *{answers!r}, retry_after=0.3)\ncrawl.delay({URL!r})"


_RECOVERS = [
    must.not_failed_while_retrying,
    must.nothing_left_waiting,
    must.retried,
    must.no_retry_swallowed,
    must.fetched(URL),
    must.marked(URL, "ok"),
    must.result_is("SUCCESS", "'done'"),
]
_GIVES_UP = [must.marked(URL, "failed"), must.result_is("SUCCESS", "'gave up'")]


let_it_through = Exercise(
    situations=[
        Situation(
            "A healthy site",
            _crawl("ok"),
            [
                must.fetched(URL),
                must.requested(URL, at_most=1),
                must.marked(URL, "ok"),
                must.result_is("SUCCESS", "'done'"),
            ],
        ),
        Situation("One failure", _crawl("down", "ok"), _RECOVERS),
        Situation("A rate limit", _crawl("busy", "ok"), _RECOVERS),
        Situation(
            "A page that is gone", _crawl("gone"), [must.requested(URL, at_most=1), *_GIVES_UP]
        ),
        Situation(
            "A site that stays down",
            _crawl("down"),
            [
                must.not_failed_while_retrying,
                must.nothing_left_waiting,
                must.requested(URL, at_least=3, at_most=3),
                *_GIVES_UP,
            ],
        ),
    ],
)
