"""Checks of a task that retries a page, which the exercises of lessons 05 to 12 share."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from retrylab.course._site import WORTH_RETRYING, Page
from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Situation
from retrylab.grading.steps import situation, step


def each_page(
    task: str, check: Callable[[Order, Page], None], name: str, *pages: Page
) -> Situation:
    """Return a situation that sends the task for one page after another, and checks each."""

    @step
    def crawl(caller: Caller, index: int) -> None:
        page = pages[index]
        again = any(page.url == other.url for other in pages[:index])
        subject = f"for {'a later order of ' * again}{short_url(page.url)}, "
        with adding_to_reasons(subject if pages[1:] else ""):
            check(caller.order(task, page.script()), page)

    return situation(name, *map(crawl, range(len(pages))), most_attempts=12 * len(pages))


def allowed_retries(task: Any) -> int:
    """Return how many retries the task should make. "At most twice" lets it choose one."""
    return 1 if task.max_retries == 1 else 2


def lets_retry_through(order: Order) -> None:
    """Require that no handler acts on a `Retry`, and that no page is marked before its time."""
    must.not_mark_failed_while_retrying(order)
    must.not_swallow_a_retry(order)
    must.send_one_retry_at_a_time(order)
    most = max((retry.retries for retry in order.trace.retries), default=0)
    require(most <= 2, f"the task should retry at most twice, but it retried {most} times")
    marked = False
    for attempt in order.trace.attempts:
        if attempt.message.task_id == order.task_id:  # an icon may be given a task of its own
            for event in attempt.events:
                if isinstance(event, story.Requested):
                    reason = (
                        "the URL should be marked ok only once the work is done,"
                        f" but it was marked ok before {short_url(event.url)} was fetched"
                    )
                    require(not marked, reason)
                marked |= isinstance(event, story.Marked) and event.status == "ok"


def retries_if_worth_it(order: Order, page: Page) -> None:
    """Require a retry through the queue, if the page's first answer is worth another try."""
    if page.answers.split()[0] in WORTH_RETRYING:
        must.retry(order)
        must.not_swallow_a_retry(order)
        must.send_one_retry_at_a_time(order)


def retries_at_most_twice(order: Order) -> None:
    count = len(order.trace.retries)
    require(count <= 2, f"the task should retry at most twice, but it retried {count} times")


def last_answer(order: Order) -> str:
    """Return the site's last answer, and require that the task did not stop at its first error.

    That answer decides how the task must end, since it may stop after one retry or after two.
    """
    require(order.answers, "the page should be fetched, but it was never requested")
    if order.answers[-1] in WORTH_RETRYING:
        must.request(order, at_least=2)
    return order.answers[-1]


def not_left_ok(order: Order) -> None:
    reason = "a page that was never fetched should not be marked ok, but this one is"
    require(order.marks[-1:] != ["ok"], reason)


def waits_as_asked(order: Order, page: Page) -> None:
    for wait in _waits_after(order, ["busy"]):
        reason = (
            f"the task should wait the {page.retry_after:g} s that the site asked for,"
            f" but the retry waits {_rounded(wait)} s"
        )
        require(must.is_as_asked(wait, page.retry_after), reason)


def waits_at_most(order: Order, seconds: float, after: Collection[str]) -> None:
    for wait in _waits_after(order, after):
        reason = f"the wait should be {seconds:g} s at most, but the retry waits {_rounded(wait)} s"
        require(wait <= seconds + must.ETA_LEEWAY, reason)


def _waits_after(order: Order, answers: Collection[str]) -> Sequence[float]:
    """Return the delay of each retry that followed one of these answers."""
    return [
        retry.delay
        for attempt in order.trace.attempts
        for request in attempt.of(story.Requested)[-1:]
        if request.url == order.url and request.answer in answers
        for retry in attempt.retries_sent
    ]


def _rounded(delay: float) -> str:
    return f"{delay:.0f}" if delay >= 10 else f"{delay:g}"
