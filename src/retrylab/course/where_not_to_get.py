"""Where not to call get()."""

import json
from dataclasses import replace

from retrylab.course import _orders as orders
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Run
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

URL = "https://example.com/a"
LONGER_URL = "https://example.com/about"
SIZES = {URL: 33, LONGER_URL: 37}

# A `start` that waits for the held page would never return, so the site gives in after a while.
_START_WHILE_HELD = f"""
import contextvars, threading

def give_in():
    global start_waited
    start_waited = True
    site.release({URL!r})

earlier = orders.place(lambda: start({LONGER_URL!r}), settle)
if orders.left_to_the_worker({LONGER_URL!r}):
    site.script({URL!r}, "hold", "ok")
    patience = threading.Timer({Situation.time_limit}, contextvars.copy_context().run, [give_in])
    patience.start()
    try:
        first = start({URL!r})
        second = start({LONGER_URL!r})
    finally:
        patience.cancel()
        site.wait_until_held({URL!r})
        site.release({URL!r})
    settle()
    first_found, second_found = (str(orders.look_up(str(job))) for job in (first, second))
"""


def _no_task_waits(run: Run) -> str | None:
    waited = any(attempt.of(ev.Waiting) for attempt in run.trace.attempts)
    return "a task called get()" if waited else None


def _start_does_not_wait(run: Run) -> str | None:
    if orders.caller_waited(run.trace) or "start_waited" in run.names:
        return "start() waited for the work before it returned"
    return None


def _a_task_fetches(run: Run) -> str | None:
    return None if run.trace.of(story.Requested) else "no task asked the site for the page"


def _separate_tasks(size: int) -> Promise:
    def promise(run: Run) -> str | None:
        fetching = [attempt for attempt in run.trace.attempts if attempt.of(story.Requested)]
        returned = [attempt.ending.value for attempt in fetching if attempt.ending]
        if str(size) in returned or len(fetching) == len(run.trace.attempts):
            return "one task did both the fetching and the measuring"
        return None

    return promise


def _returns_an_id(run: Run) -> str | None:
    return None if run.names["job"] else "start() did not return an id, as a string"


def _polling_finds(state: str, value: str = "") -> Promise:
    def promise(run: Run) -> str | None:
        found = run.trace.backend[run.names["job"]]
        if found.state == state and value in ("", found.value):
            return None
        return f"the id's result is {found}, not {state} {value}".strip()

    return promise


def _each_has_its_own_result(run: Run) -> str | None:
    earlier = replace(run, names=json.loads(run.names["earlier"]))
    if reason := _returns_an_id(earlier) or orders.readable_by_id(earlier):
        return reason
    for name, url in (("first_found", URL), ("second_found", LONGER_URL)):
        found, expected = run.names[name], f"SUCCESS {SIZES[url]}"
        if found != expected:
            page = story.short_url(url)
            return f"with two pages under way, the result for {page} is {found}, not {expected}"
    return None


_NOBODY_WAITS = [_no_task_waits, _start_does_not_wait, _a_task_fetches]


def _start(url: str, answer: str, about: str = "") -> orders.Order:
    promises: list[Promise] = [*_NOBODY_WAITS, _returns_an_id, orders.readable_by_id]
    if answer == "ok":
        promises += [_polling_finds("SUCCESS", str(SIZES[url])), _separate_tasks(SIZES[url])]
    else:
        promises += [_polling_finds("FAILURE")]
    return orders.Order(orders.script(url, answer), f"start({url!r})", promises, about)


nobody_waits = Exercise(
    situations=[
        orders.in_turn("A page", _start(LONGER_URL, "ok")),
        orders.situation(
            "A slow site", _START_WHILE_HELD, [*_NOBODY_WAITS, _each_has_its_own_result], orders=3
        ),
        orders.in_turn(
            "A page that cannot be fetched",
            *(_start(URL, error, orders.ERRORS[error]) for error in ("gone", "down", "busy")),
            _start(URL, "ok", "a page that has come back"),
        ),
    ],
)
