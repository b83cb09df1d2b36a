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
        "The tempting answers are that a timeout cancels the task, and that a worker's exception"
        " stays in the worker."
    ),
    discuss="Which of your tasks has a result that somebody reads? Who hears when the rest fail?",
    cut_when_late="Reading from another process, and the steps outside the lab.",
    symptoms={
        "`get()` raised `TimeoutError`, and the work was done all the same": (
            "The timeout ends the caller's wait. It does not stop the task."
        ),
        "`.result` is `None` for a task that returns a value": (
            "It was read before the task had finished: `.result` does not wait."
        ),
    },
    dropped=["what-delay-returns"],
)

after_a_timeout = Question(
    "`get()` times out, and then the site answers. What becomes of the task?",
    [
        Choice(
            "It finishes, and its result is stored.",
            "Beneath the timeline, compare what the caller got with what the backend says.",
            shows=r"get\(\) timed out\nbackend says: +SUCCESS 33",
            right=True,
        ),
        Choice(
            "It was cancelled when the caller gave up.",
            "The caller was only watching the backend. It sends nothing to the worker when it"
            " stops.",
            shows="backend says: +REVOKED",
        ),
        Choice(
            "It is recorded as failed, for being too slow.",
            "The `TimeoutError` is raised in the caller. The task's state is written by the"
            " worker, which knows nothing of it.",
            shows="backend says: +FAILURE",
        ),
    ],
)

where_it_raises = Question(
    "The task raises `NotFound` in the worker. What does the caller see?",
    [
        Choice(
            "`delay()` raises `NotFound`.",
            "`delay()` only sends the message. It does not wait to hear how the task went.",
            shows=r"\Acaught NotFound",
        ),
        Choice(
            "`get()` raises `NotFound`.",
            "The exception is stored like any other outcome, and raised again for whoever asks.",
            shows=r"delay\(\) returned\ncaught NotFound",
            right=True,
        ),
        Choice(
            "`get()` returns `None`: the exception stays in the worker.",
            "The worker does catch it, but it then stores it in the backend for you.",
            shows=r"get\(\) returned",
        ),
        Choice(
            "`get()` times out, because there is no result.",
            "A failure is a result too, and it wakes `get()` just as a value does.",
            shows="TimeoutError",
        ),
    ],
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
    require(
        not isinstance(caller.backend, RPCBackend),
        "rpc:// sends the outcome to one caller, and does not store it in Redis",
    )
    require(
        isinstance(caller.backend, RedisBackend | DisabledBackend),
        "the outcome went to another kind of result backend, and not to Redis",
    )
    is_stored = any(write.stored for write in order.trace.of(ev.Wrote))
    require(is_stored, "the task ran, but its outcome was not stored in Redis")
    if answer == "ok":
        must.fetch(order)
        must.end_in(order, "SUCCESS", str(SIZES[url]))
    else:
        must.end_in(order, "FAILURE", _RAISED[answer])


bring_it_back = Exercise(
    situations=[
        situation("A page", _measure(URL)),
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
