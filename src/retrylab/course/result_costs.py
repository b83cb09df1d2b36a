"""What results cost."""

import time

from celery.backends.redis import RedisBackend

from retrylab.course._site import ERRORS, LONGER_URL, SIZES, URL, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.steps import about, situation, step

lesson = Lesson(
    minutes=15,
    show_live=(
        "Print one stored value, and put your own number of tasks a day into the table. Then run"
        " the chain on the page that is gone, without and with its errors stored."
    ),
    wrong_predictions=(
        "The tempting answers are that `get()` consumes the result, that ignoring a result still"
        " lets an exception through, and that a chain needs its results stored."
    ),
    discuss="How many tasks do you run in a day, and how many of their results are ever read?",
    cut_when_late="Watching a result expire, and `forget()`.",
    symptoms={
        "Redis fills up with keys named `celery-task-meta-`": (
            "Every task stores a result for a day, whether or not anybody reads it."
        ),
        "`get()` returns `None` at once, for a task that is slow or fails": (
            "The task has `ignore_result`, or the app has `task_ignore_result`."
        ),
        "One handle says `SUCCESS`, and another with the same id says `PENDING`": (
            "The result has expired, and the older handle remembers it."
        ),
        "A chain's first task failed, and its last stays `PENDING`": (
            "The task that failed ignores its result, and lacks `store_errors_even_if_ignored`."
        ),
    },
    dropped=["after-expiry"],
)

after_get = Question(
    "The caller has collected the result with `get()`. What is left in Redis?",
    [
        Choice(
            "Nothing: `get()` took the result out.",
            "A message leaves its queue when it is taken. A result is only read.",
            shows="exists: +False",
        ),
        Choice(
            "The result, for a day.",
            "Whether it has been read makes no difference.",
            shows=r"exists: +True\nexpires in: +24 hours",
            right=True,
        ),
        Choice(
            "The result, until somebody deletes it.",
            "Only if you set `result_expires` to `None`. By default each key has a time limit.",
            shows=r"exists: +True\nexpires in: +0 hours",
        ),
    ],
)

get_when_ignored = Question(
    "The task ignores its result, and it fails. What does `get(timeout=10)` do?",
    [
        Choice(
            "It returns `None` at once.",
            "In the timeline, no arrow comes from the backend, and none goes to it.",
            shows=r"(?s)get\(\) returned None.*attempt 1",
            right=True,
        ),
        Choice(
            "It raises `NotFound`: only return values are ignored.",
            "A failure is a result too, and by default it is ignored with the rest.",
            shows=r"get\(\) raised NotFound",
        ),
        Choice(
            "It times out after ten seconds.",
            "A handle rebuilt from the id would. This one came from `delay()`, and knows better.",
            shows=r"get\(\) timed out",
        ),
        Choice(
            "It waits for the task to end, and returns `None`.",
            "It has no way to hear that the task has ended: that news is the result.",
            shows=r"(?s)attempt 1.*get\(\) returned None",
        ),
    ],
)

ignored_in_a_chain = Question(
    "The page is fine. How does the chain `fetch.s(url) | measure.s()` end?",
    [
        Choice(
            "`measure` never runs: it waits for a result that is not stored.",
            "A chain does not wait for the backend. The worker that ran `fetch` sends `measure`.",
            shows="measure: +PENDING",
        ),
        Choice(
            "`measure` is handed `None`, and fails.",
            "That is what `get()` would give you. The worker still has the real value.",
            shows="measure: +FAILURE",
        ),
        Choice(
            "`measure` is handed the text, and succeeds.",
            "Ignoring a result only keeps it out of the backend.",
            shows="measure: +SUCCESS 33",
            right=True,
        ),
    ],
)

SHORTEST_TTL = 600
LONGEST_TTL = 3600


def _nothing_is_stored(order: Order) -> None:
    states = {order.trace.backend[task_id].state for task_id in order.trace.tasks}
    require(states <= {"PENDING", ""}, "it left a result that nobody reads")


@step
def _leaves_only_a_mark(caller: Caller, url: str) -> None:
    order = caller.order("fetch", Page(url).script())
    must.fetch(order)
    must.mark(order, "ok")
    _nothing_is_stored(order)


def _a_retry_leaves_nothing(caller: Caller) -> None:
    # No retry is asked for. But where errors are stored, so is RETRY, and nothing replaces it.
    order = caller.order("fetch", Page(URL, "down ok").script())
    if must.was_fetched(order):
        _nothing_is_stored(order)


@step
def _keeps_its_result(caller: Caller, task: str, url: str, answer: str = "ok") -> None:
    began = time.monotonic()
    order, backend = caller.order(task, Page(url, answer).script()), caller.backend
    if answer == "ok":
        must.fetch(order)
    must.keep_results_by_id(caller)
    reason = "this result backend does not expire a result by itself, as Redis does"
    require(isinstance(backend, RedisBackend), reason)
    if answer == "ok":
        must.end_in(order, "SUCCESS", str(SIZES[url]))
    else:
        must.end_in(order, "FAILURE")
    ttl_ms = backend.client.pttl(backend.get_key_for_task(order.task_id))
    require(ttl_ms != -1, "the result never expires")
    require(ttl_ms / 1000 <= LONGEST_TTL, "the result is kept for more than an hour")
    # The TTL has been running, though for no longer than the order took.
    longest = ttl_ms / 1000 + time.monotonic() - began
    require(longest >= SHORTEST_TTL, "the result is kept for less than ten minutes")
    if task == "fetch":
        require(order.marks[-1:] != ["ok"], "the URL is marked ok, and was never fetched")


keep_what_is_read = Exercise(
    situations=[
        situation("A fetch that succeeds", _leaves_only_a_mark(URL)),
        situation(
            "A fetch that fails",
            *(about(ERRORS[error], _keeps_its_result("fetch", URL, error)) for error in ERRORS),
            about("a fetch that retried", _a_retry_leaves_nothing),
            about("a later fetch", _leaves_only_a_mark(LONGER_URL)),
        ),
        situation(
            "The dashboard asks for a size",
            _keeps_its_result("page_size", URL),
            about(ERRORS["gone"], _keeps_its_result("page_size", URL, "gone")),
            about("a longer page", _keeps_its_result("page_size", LONGER_URL)),
        ),
    ],
)
