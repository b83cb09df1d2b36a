"""Your first result."""

from celery.backends.base import DisabledBackend
from celery.backends.redis import RedisBackend
from celery.backends.rpc import RPCBackend

from retrylab.course._site import ERRORS, LONGER_URL, SIZES, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.steps import about, situation, step
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=20,
    show_live=(
        "Step through the replay, and ask at each step where the task is. Then run the exercise"
        " unchanged, so that everyone has seen a verdict."
    ),
    wrong_predictions=(
        "Many expect a timeout to cancel the task, and a task's exception to stay in the worker."
    ),
    discuss=(
        "Which of your tasks have a result that somebody reads? How do you find out when one of"
        " the others fails?"
    ),
    cut_when_late="Reading from another process, and the steps outside the lab.",
    symptoms={
        "`get()` raised `TimeoutError`, but the task still did its work": (
            "The timeout ends the caller's wait. It does not stop the task.",
            "When a task is slow",
        ),
        "`.result` is `None` for a task that returns a value": (
            "It was read before the task had finished: `.result` does not wait.",
            "The handle",
        ),
    },
    dropped=["what-delay-returns"],
)

_PAGE_SIZE = """\
@app.task
def page_size(url):
    page = site.get(url)
    return len(page.text)
"""

after_a_timeout = Question(
    "`get()` times out, and then the site answers. What happens to the task?",
    [
        Choice(
            "It finishes, and its result is stored.",
            "The timeout only stops the caller from waiting, and the worker is not told about it.",
            shows=r"get\(\) timed out\nbackend says: +SUCCESS 33",
            right=True,
        ),
        Choice(
            "It was cancelled when the caller gave up.",
            "Some libraries cancel work on a timeout. But `get()` only watches the result backend,"
            " and sends nothing to the worker when it gives up.",
            shows="backend says: +REVOKED",
        ),
        Choice(
            "It is recorded as failed, for being too slow.",
            "The caller did get an error. But only the worker writes the task's state, and it"
            " knows nothing about the caller's timeout.",
            shows="backend says: +FAILURE",
        ),
    ],
    code=_PAGE_SIZE,
)

where_it_raises = Question(
    "The task raises `NotFound` in the worker. What does the caller see?",
    [
        Choice(
            "`delay()` raises `NotFound`.",
            "An ordinary call would raise at once. But `delay()` only sends the message, and does"
            " not wait to find out how the task went.",
            shows=r"\Acaught NotFound",
        ),
        Choice(
            "`get()` returns `None`.",
            "The worker does catch the exception, but it then stores it in the backend for `get()`"
            " to raise.",
            shows=r"get\(\) returned",
        ),
        Choice(
            "`get()` raises `NotFound`.",
            "The worker stores the exception in the backend, and `get()` raises it again in the"
            " caller.",
            shows=r"delay\(\) returned\ncaught NotFound",
            right=True,
        ),
        Choice(
            "`get()` times out after ten seconds.",
            "The task returned no value, but its failure is stored as a result too, and that ends"
            " the wait.",
            shows="TimeoutError",
        ),
    ],
    code=_PAGE_SIZE,
)

_RAISED = {
    "gone": "NotFound: 404 Not Found",
    "down": "SiteDown: 503 Service Unavailable",
    "busy": "RateLimited: 429 Too Many Requests",
    "garbled": "ValueError: the page cannot be decoded",
}


@step
def _measure(caller: Caller, url: str, answer: str = "ok") -> None:
    order = caller.order("page_size", Page(url, answer).script())
    promise = "a caller should be able to read the outcome from Redis, but"
    reason = f"{promise} rpc:// sends the outcome to one caller, and does not store it"
    require(not isinstance(caller.backend, RPCBackend), reason)
    reason = f"{promise} it went to another kind of result backend"
    require(isinstance(caller.backend, RedisBackend | DisabledBackend), reason)
    is_stored = any(write.stored for write in order.trace.of(ev.Wrote))
    require(is_stored, f"{promise} the task ran and its outcome was not stored")
    if answer == "ok":
        must.fetch(order)
        must.end_in(order, "SUCCESS", str(SIZES[url]))
    else:
        must.end_in(order, "FAILURE", _RAISED[answer])


bring_it_back = Exercise(
    situations=[
        situation("A page that is fetched", _measure(URL)),
        situation("A longer page", _measure(LONGER_URL)),
        situation(
            "A page that is gone",
            _measure(URL, "gone"),
            about("a page that has come back", _measure(URL)),
        ),
        situation(
            "Other errors",
            *(about(ERRORS[error], _measure(URL, error)) for error in ("down", "busy", "garbled")),
        ),
    ],
)
