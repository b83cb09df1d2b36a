"""Where not to call get()."""

from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace import events as ev
from retrylab.trace.experiment import Run

lesson = Lesson(
    minutes=20,
    show_live=(
        "Run the stalled health check. Then show the deadlock's timeline, and ask why `fetch`"
        " starts when it does."
    ),
    wrong_predictions=(
        "The tempting answers are that work on a worker cannot slow the web server, and that the"
        " RuntimeError keeps the second task from running."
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
            "Every process in its pool is waiting for a task that needs a free process."
        ),
    },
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

_READ_THE_RESULT = """
settle()
if isinstance(job, str):
    handle = app.AsyncResult(job)
    print(handle.state, *[repr(handle.result)] * handle.successful())
"""

# A `start` that waits for the held page would never return, so the site gives in after a while.
_START_WHILE_HELD = f"""
import contextvars, threading

def give_in():
    print("start waited")
    site.release({URL!r})

site.script({URL!r}, "hold", "ok")
patience = threading.Timer(5, contextvars.copy_context().run, [give_in])
patience.start()
try:
    job = start({URL!r})
finally:
    patience.cancel()
site.wait_until_held({URL!r})
site.release({URL!r})
"""


def _start(url: str, answer: str) -> str:
    return f"site.script({url!r}, {answer!r})\njob = start({url!r})\n{_READ_THE_RESULT}"


def _no_task_waits(run: Run) -> str | None:
    return "a task called get()" if run.trace.of(ev.Waiting) else None


def _start_does_not_wait(run: Run) -> str | None:
    called_get = any(got.strand == ev.CALLER for got in run.trace.of(ev.Got))
    if called_get or "start waited" in run.printed:
        return "start() waited for the work before it returned"
    return None


def _separate_tasks(run: Run) -> str | None:
    for attempt in run.trace.attempts:
        if attempt.of(story.Requested) and attempt.ending and attempt.ending.value.isdigit():
            return "one task did both the fetching and the measuring"
    return None


def _polling_finds(expected: str) -> Promise:
    def promise(run: Run) -> str | None:
        found = run.printed.strip()
        if not found:
            return "start() did not return an id, as a string"
        return None if found == expected else f"the id's result is {found}, not {expected}"

    return promise


def _promises(url: str, result: str) -> list[Promise]:
    return [
        _no_task_waits,
        _start_does_not_wait,
        must.requested(url),
        _separate_tasks,
        _polling_finds(result),
    ]


nobody_waits = Exercise(
    situations=[
        Situation("A page", _start(LONGER_URL, "ok"), _promises(LONGER_URL, "SUCCESS 37")),
        Situation(
            "A slow site", _START_WHILE_HELD + _READ_THE_RESULT, _promises(URL, "SUCCESS 33")
        ),
        Situation("A page that is gone", _start(URL, "gone"), _promises(URL, "FAILURE")),
    ],
)
