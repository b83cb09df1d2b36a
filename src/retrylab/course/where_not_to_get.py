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
    minutes=25,
    show_live=(
        "Run the health check with one visitor, and then with two. Step through the deadlock's"
        " replay until the main process takes `fetch`, and ask what each task is waiting for."
    ),
    wrong_predictions=(
        "Some think that one `get()` blocks the whole server, and others that no number of them"
        " can. Many expect the RuntimeError to stop the second task from running."
    ),
    discuss="How many slow requests at once would fill your web servers? Would your monitors see"
    " a worker whose whole pool is waiting?",
    cut_when_late="The gevent pool, and inspecting the stuck worker.",
    symptoms={
        "Idle web servers fail their health check whenever tasks are slow": (
            "Views are waiting in `get()`, and have taken every thread.",
            "In a web request",
        ),
        "`RuntimeError: Never call result.get() within a task!`": (
            "A task called `get()` on another task, which still runs. Use a chain instead.",
            "In a task",
        ),
        "A worker answers `pong`, its queue is empty, and nothing finishes": (
            "A deadlock: every process in its pool waits in `get()` for a task that needs a free"
            " process.",
            "With the check turned off",
        ),
    },
)

_VIEWS = """\
@web.post("/preview")
def preview():
    result = fetch.delay(request.args["url"])
    return {"text": result.get(timeout=20)}

@web.get("/health")
def health():
    return "ok"
"""

one_visitor = Question(
    "The server has two threads, and one visitor's request is waiting in `get()`. What happens to"
    " a request for `/health`?",
    [
        Choice(
            "It gets no answer until the fetch ends.",
            "`get()` blocks only the visitor's own request, so the health check is answered.",
            shows="site held: +no answer",
        ),
        Choice(
            "It is answered at once, but the visitor gets an error.",
            "Celery does not know that it is in a web request, so it raises no error and gives no"
            " warning.",
            shows="visitor: +500",
        ),
        Choice(
            "It is answered at once, and the visitor later.",
            "`get()` holds up only the visitor's own request.",
            shows=r"(?s)site held: +200 ok\n.*visitor: +200",
            right=True,
        ),
    ],
    code=_VIEWS,
)

the_health_check = Question(
    "The server still has two threads, and the site now holds two visitors' fetches. What happens"
    " to a request for `/health`?",
    [
        Choice(
            "It is answered at once, as before.",
            "The slow work is in another process. But each visitor's request still occupies one of"
            " the server's two threads while it waits.",
            shows="site held: +200",
        ),
        Choice(
            "It gets no answer until a fetch ends.",
            "Both of the server's threads are blocked in `get()`, so none is free to answer.",
            shows=r"site held: +no answer\nhealth, site released: +200",
            right=True,
        ),
        Choice(
            "It is refused at once, with status 503.",
            "The server is busy, but it does not say so. It accepts the request, and keeps it"
            " waiting until a thread is free.",
            shows="site held: +503",
        ),
    ],
    code=_VIEWS,
)

get_in_a_task = Question(
    "The site is healthy. What happens when `count_words` runs?",
    [
        Choice(
            "`fetch` runs, and `count_words` returns the number.",
            "`fetch` does run, but `count_words` never gets its text, because `get()` raises a"
            " `RuntimeError` in a task.",
            shows="count_words: SUCCESS",
        ),
        Choice(
            "`count_words` waits ten seconds, and `get()` times out.",
            "No process is free to run `fetch`, so a wait would time out. To prevent that, `get()`"
            " raises at once in a task.",
            shows="timed out",
        ),
        Choice(
            "`count_words` fails at once, and `fetch` runs.",
            "`get()` raises a `RuntimeError` in a task, but `delay()` has already sent the"
            " message.",
            shows="count_words: FAILURE RuntimeError.*; fetch: SUCCESS",
            right=True,
        ),
        Choice(
            "`count_words` fails at once, and `fetch` never runs.",
            "It is `get()` that raises, and by then `delay()` has already sent `fetch`.",
            shows=r"attempts: +1\n",
        ),
    ],
)

_PATIENCE = 5  # seconds


def _nobody_waits(order: Order, start_waited: bool = False) -> None:
    task_waited = any(attempt.of(ev.Waiting) for attempt in order.trace.attempts)
    require(not task_waited, "no task should wait for another, but a task called `get()`")
    start_waited |= order.caller_waited
    require(not start_waited, "`start` should return at once, but it waited for the work")
    reason = "a task should fetch the page, but no task asked the site for it"
    require(order.trace.of(story.Requested), reason)


def _start(caller: Caller, url: str, answer: str) -> Order:
    """Call `start`, and require an id that a client can poll."""
    order = caller.order_with(Page(url, answer).script(), lambda: caller.call("start", url))
    require(order.trace.tasks, NOTHING_SENT)
    _nobody_waits(order)
    require(
        order.task_id, "`start` should return an id, as a string, but it returned something else"
    )
    must.keep_results_by_id(caller)
    return order


@step
def _measures(caller: Caller, url: str) -> None:
    order, size = _start(caller, url, "ok"), str(SIZES[url])
    is_found = (order.stored.state, order.stored.value) == ("SUCCESS", size)
    require(is_found, f"the id's result should be SUCCESS {size}, but it is {order.stored}")
    fetching = [attempt for attempt in order.trace.attempts if attempt.of(story.Requested)]
    returned = [attempt.ending.value for attempt in fetching if attempt.ending]
    are_separate = size not in returned and len(fetching) < len(order.trace.attempts)
    reason = "fetching and measuring should be separate tasks, but one task did both"
    require(are_separate, reason)


@step
def _fails(caller: Caller, error: str) -> None:
    stored = _start(caller, URL, error).stored
    require(stored.state == "FAILURE", f"the id's result should be FAILURE, but it is {stored}")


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
        reason = f"the result for {short_url(url)} should be {expected}, but it is {found}"
        require(found == expected, f"with two pages under way, {reason}", map(str, jobs.values()))


nobody_waits = Exercise(
    situations=[
        situation("A page that is fetched", _measures(LONGER_URL)),
        situation("A slow site", _two_pages_with_one_held, most_attempts=24),
        situation(
            "A page that cannot be fetched",
            *(about(ERRORS[error], _fails(error)) for error in ("gone", "down", "busy")),
            about("a page that has come back", _measures(URL)),
        ),
    ],
)
