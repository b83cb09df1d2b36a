"""Your first result."""

from retrylab.course import _orders as orders
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise
from retrylab.grading.experiment import Run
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

URL = "https://example.com/a"
LONGER_URL = "https://example.com/about"

_RAISED = {
    "gone": "NotFound: 404 Not Found",
    "down": "SiteDown: 503 Service Unavailable",
    "busy": "RateLimited: 429 Too Many Requests",
    "garbled": "ValueError: the page cannot be decoded",
}


def _outcome_is_in_redis(run: Run) -> str | None:
    if run.names["backend"] == "rpc":
        return "rpc:// sends the outcome to one caller, and does not store it in Redis"
    if run.names["backend"] == "other":
        return "the outcome went to another kind of result backend, and not to Redis"
    if not any(write.stored for write in run.trace.of(ev.Wrote)):
        return "the task ran, but its outcome was not stored in Redis"
    return None


def _measure(url: str, answer: str, about: str, *promises: Promise) -> orders.Order:
    always = [_outcome_is_in_redis]
    send = f"page_size.delay({url!r}).id"
    return orders.Order(orders.script(url, answer), send, [*always, *promises], about)


def _fetches(url: str, size: int, about: str = "") -> orders.Order:
    return _measure(url, "ok", about, must.fetched(url), must.result_is("SUCCESS", str(size)))


def _fails(error: str, about: str = "") -> orders.Order:
    return _measure(URL, error, about, must.result_is("FAILURE", _RAISED[error]))


bring_it_back = Exercise(
    situations=[
        orders.in_turn("A page", _fetches(URL, 33)),
        orders.in_turn("A longer page", _fetches(LONGER_URL, 37)),
        orders.in_turn(
            "A page that is gone", _fails("gone"), _fetches(URL, 33, "a page that has come back")
        ),
        orders.in_turn(
            "Other errors", *(_fails(e, what) for e, what in orders.ERRORS.items() if e != "gone")
        ),
    ],
)
