"""Where not to call get()."""

import contextvars
import threading

from retrylab.course._site import ERRORS, LONGER_URL, SIZES, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import site, story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.caller import NOTHING_SENT, Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.steps import about, situation, step
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=20,
    show_live=(
        "Run the health check with one visitor, and then with two. Step through the deadlock's"
        " replay, and ask at step 6 what each task is waiting for."
    ),
    wrong_predictions=(
        "The tempting answers are that one `get()` blocks the whole server, or else that no number"
        " of them can, and that the RuntimeError keeps the second task from running."
    ),
    discuss="How many slow requests at once would fill your web servers? Would your monitors see"
    " a worker whose whole pool is waiting?",
    cut_when_late="The gevent pool, and questioning the stuck worker.",
    symptoms={
        "Idle web servers fail their health check whenever tasks are slow": (
            "Views are waiting in `get()`, and have taken every thread."
        ),
        "`RuntimeError: Never call result.get() within a task!`": (
            "A task waited for another. The other was sent all the same: use a chain."
        ),
        "A worker answers `pong`, its queue is empty, and nothing finishes": (
            "A deadlock: every process in its pool waits in `get()` for a task that needs a free"
            " process."
        ),
    },
)

one_visitor = Question(
    "The visitor's request is waiting in `get()`. What happens to a request for `/health`?",
    [
        Choice(
            "It is answered as usual, and the visitor gets the preview later.",
            "`get()` blocks only the thread that called it, and the server has another.",
            shows=r"site held: +200 ok\nvisitor: +200",
            right=True,
        ),
        Choice(
            "It gets no answer: `get()` blocks the whole server.",
            "`get()` blocks one thread, and this server has two.",
            shows="site held: +no answer",
        ),
        Choice(
            "It is answered, but the visitor gets an error: Celery forbids `get()` in a view.",
            "Celery does not know that it is in a view. It raises no error, and gives no warning.",
            shows="visitor: +500",
        ),
    ],
)

the_health_check = Question(
    "Both fetches are stuck on the worker. What happens to a request for `/health`?",
    [
        Choice(
            "It is answered at once: the slow work is in another process.",
            "The work is, but each visitor's request is still in the web server, waiting for it.",
            shows="site held: +200",
        ),
        Choice(
            "It gets no answer until a fetch ends.",
            "Both of the server's threads are inside `get()`.",
            shows=r"site held: +no answer\nhealth, site released: +200",
            right=True,
        ),
        Choice(
            "It is refused with status 503, because the server is busy.",
            "That would at least be quick. The server accepts the request and keeps it until a"
            " thread is free.",
            shows="site held: +503",
        ),
    ],
)

get_in_a_task = Question(
    "The site is healthy. What happens when `count_words` runs?",
    [
        Choice(
            "`fetch` runs, and `count_words` returns the number.",
            "It would need a free process for `fetch`, and Celery does not let it get that far.",
            shows="count_words: SUCCESS",
        ),
        Choice(
            "It waits ten seconds, and `get()` times out.",
            "That is the danger, and you will see it shortly. Celery knows of it, and steps in.",
            shows="timed out",
        ),
        Choice(
            "`count_words` fails at once, and `fetch` never runs.",
            "It does fail at once. But line 10 makes two calls, and only the second one raises.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "`count_words` fails at once, and `fetch` runs anyway.",
            "`delay()` has sent the message before `get()` objects.",
            shows="count_words: FAILURE RuntimeError.*; fetch: SUCCESS",
            right=True,
        ),
    ],
)

_PATIENCE = 5  # seconds


def _nobody_waits(order: Order, start_waited: bool = False) -> None:
    task_waited = any(attempt.of(ev.Waiting) for attempt in order.trace.attempts)
    require(not task_waited, "a task called get()")
    start_waited |= order.caller_waited
    require(not start_waited, "start() waited for the work before it returned")
    require(order.trace.of(story.Requested), "no task asked the site for the page")


def _start(caller: Caller, url: str, answer: str) -> Order:
    """Call `start`, and require an id that a client can poll."""
    order = caller.order_with(Page(url, answer).script(), lambda: caller.call("start", url))
    require(order.trace.tasks, NOTHING_SENT)
    _nobody_waits(order)
    require(order.task_id, "start() did not return an id, as a string")
    must.keep_results_by_id(caller)
    return order


@step
def _measures(caller: Caller, url: str) -> None:
    order, size = _start(caller, url, "ok"), str(SIZES[url])
    is_found = (order.stored.state, order.stored.value) == ("SUCCESS", size)
    require(is_found, f"the id's result is {order.stored}, not SUCCESS {size}")
    fetching = [attempt for attempt in order.trace.attempts if attempt.of(story.Requested)]
    returned = [attempt.ending.value for attempt in fetching if attempt.ending]
    are_separate = size not in returned and len(fetching) < len(order.trace.attempts)
    require(are_separate, "one task did both the fetching and the measuring")


@step
def _fails(caller: Caller, error: str) -> None:
    stored = _start(caller, URL, error).stored
    require(stored.state == "FAILURE", f"the id's result is {stored}, not FAILURE")


def _two_pages_with_one_held(caller: Caller) -> None:
    _start(caller, LONGER_URL, "ok")
    Page(URL, "hold ok").script()
    start_waited = threading.Event()

    def release_the_page() -> None:
        start_waited.set()
        site.release(URL)

    # A `start` that waits for the held page would never return.
    timer = threading.Timer(_PATIENCE, contextvars.copy_context().run, [release_the_page])
    timer.start()
    try:
        jobs = {url: caller.call("start", url) for url in (URL, LONGER_URL)}
    finally:
        timer.cancel()
        site.wait_until_held(URL)
        site.release(URL)
    _nobody_waits(caller.wait_for_all(URL), start_waited.is_set())
    for url, job in jobs.items():
        found, expected = str(caller.look_up(str(job))), f"SUCCESS {SIZES[url]}"
        reason = f"the result for {short_url(url)} is {found}, not {expected}"
        require(found == expected, f"with two pages under way, {reason}")


nobody_waits = Exercise(
    situations=[
        situation("A page", _measures(LONGER_URL)),
        situation("A slow site", _two_pages_with_one_held, most_attempts=24),
        situation(
            "A page that cannot be fetched",
            *(about(ERRORS[error], _fails(error)) for error in ("gone", "down", "busy")),
            about("a page that has come back", _measures(URL)),
        ),
    ],
)
