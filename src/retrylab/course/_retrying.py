"""Promises of the two exercises in which a handler stands between a retry and the worker."""

from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.experiment import Run

MOST_RETRIES = 2


def budget(run: Run) -> int:
    """A promise of at most two lets a task allow itself only one retry."""
    return 1 if run.names["max_retries"] == 1 else MOST_RETRIES


def _within_the_budget(run: Run) -> str | None:
    most = max((retry.retries for retry in run.trace.retries), default=0)
    return f"it retried {most} times, and may retry twice" if most > MOST_RETRIES else None


def _not_marked_ok_too_soon(run: Run) -> str | None:
    """Only the first task's requests count: an icon may be given a task of its own."""
    marked = False
    for attempt in run.trace.attempts:
        if attempt.message.task_id == run.names["job"]:
            for event in attempt.events:
                if marked and isinstance(event, story.Requested):
                    return f"the URL was marked ok before {story.short_url(event.url)} was fetched"
                marked |= isinstance(event, story.Marked) and event.status == "ok"
    return None


ALWAYS = [
    must.not_failed_while_retrying,
    must.no_retry_swallowed,
    must.one_retry_at_a_time,
    _within_the_budget,
    _not_marked_ok_too_soon,
]
