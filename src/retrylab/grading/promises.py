"""Promises that more than one exercise makes."""

from retrylab.crawler import story
from retrylab.grading.exercise import Promise
from retrylab.grading.experiment import Run
from retrylab.trace.trace import Stored

PAGE_GIVEN = {"ok", "slow", "hold"}
_SLIPS = {"AttributeError", "NameError", "TypeError", "UnboundLocalError"}


def fetched(url: str) -> Promise:
    def promise(run: Run) -> str | None:
        return (
            None
            if PAGE_GIVEN & set(story.answers(run.trace, url))
            else "the page was never fetched"
        )

    return promise


def marked(url: str, status: str) -> Promise:
    """The URL's last mark is `status`."""

    def promise(run: Run) -> str | None:
        marks = story.marks(run.trace, url)
        if not marks:
            return f"the URL was never marked {status}"
        return None if marks[-1] == status else f"the URL ended up marked {marks[-1]}"

    return promise


def requested(url: str, at_least: int = 1, at_most: int | None = None) -> Promise:
    def promise(run: Run) -> str | None:
        count = len(story.answers(run.trace, url))
        asked = f"the site was asked {_times(count)}"
        if count < at_least:
            return f"{asked}, and should be asked at least {_times(at_least)}"
        if at_most is not None and count > at_most:
            return f"{asked}, and should be asked at most {_times(at_most)}"
        return None

    return promise


def result_is(state: str, value: str | None = None) -> Promise:
    """The backend's word on the first task sent. `value` is a repr, or an exception's text."""

    def promise(run: Run) -> str | None:
        stored = run.trace.result
        if stored.state == state and value in (None, stored.value):
            return None
        return f"{_says(stored)}, not {state} {value or ''}".strip()

    return promise


def is_giving_up(stored: Stored, *values: str) -> bool:
    """A FAILURE, or a SUCCESS with one of these reprs. A slip in the code is neither."""
    if stored.state == "FAILURE":
        return stored.value.partition(":")[0] not in _SLIPS
    return stored.state == "SUCCESS" and stored.value in values


def gave_up(*values: str) -> Promise:
    """The first task sent ended as a FAILURE, or else returned one of these reprs."""

    def promise(run: Run) -> str | None:
        if is_giving_up(run.trace.result, *values):
            return None
        wanted = " or ".join(["FAILURE with the site's error", *(f"SUCCESS {v}" for v in values)])
        return f"{_says(run.trace.result)}, not {wanted}"

    return promise


def retried(run: Run) -> str | None:
    return None if run.trace.retries else "no retry was sent to the queue"


def not_failed_while_retrying(run: Run) -> str | None:
    if any(map(story.marked_failed_while_retrying, run.trace.attempts)):
        return "the URL was marked failed while a retry was on its way"
    return None


def no_retry_swallowed(run: Run) -> str | None:
    """`Ignore` is no ending: it stores nothing, and leaves the result to the retry."""
    for attempt in run.trace.attempts:
        ending = attempt.ending
        if attempt.went_on_after_retry and ending and ending.exception != "Ignore":
            return f"an attempt sent a retry, and then {ending.how} {ending.value}"
    return None


def one_retry_at_a_time(run: Run) -> str | None:
    most = max((len(attempt.retries_sent) for attempt in run.trace.attempts), default=0)
    return f"one attempt sent {most} retries" if most > 1 else None


def _says(stored: Stored) -> str:
    return f"the backend says {stored}" if stored.state else f"there is no result ({stored})"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
