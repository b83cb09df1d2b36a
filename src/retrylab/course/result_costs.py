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
    minutes=20,
    show_live=(
        "Print one stored value, and put your own number of tasks a day into the table. Then run"
        " the chain on the page that is gone, before and after you store its errors."
    ),
    wrong_predictions=(
        "Many think that `get()` removes the result, that it still raises the exception of a task"
        " that ignores its result, and that a chain needs its results stored."
    ),
    discuss="How many tasks do you run in a day, and how many of their results are ever read?",
    cut_when_late="Watching a result expire, and `forget()`.",
    symptoms={
        "Redis fills up with keys named `celery-task-meta-`": (
            "Every task stores a result for a day, whether or not anybody reads it.",
            "Many results",
        ),
        "`get()` returns `None` at once, for a task that is slow or fails": (
            "The task has `ignore_result`, or the app has `task_ignore_result`.",
            "Store nothing",
        ),
        "One handle says `SUCCESS`, and another with the same id says `PENDING`": (
            "The result has expired, but the older handle has cached it.",
            "Keep it for less time",
        ),
        "A chain's first task failed, and its last stays `PENDING`": (
            "The task that failed ignores its result, and lacks `store_errors_even_if_ignored`.",
            "An ignored result in a chain",
        ),
    },
    dropped=["after-expiry"],
)

after_get = Question(
    "The caller has read the result with `get()`. What is left in Redis?",
    [
        Choice(
            "Nothing: `get()` removed the result.",
            "A message does leave its queue when a worker takes it. But `get()` only reads a"
            " result, and leaves it in place.",
            shows="exists: +False",
        ),
        Choice(
            "The result, for an hour.",
            "The result does expire, but by default only after a day.",
            shows=r"exists: +True\nexpires in: +1 hours",
        ),
        Choice(
            "The result, for a day.",
            "By default a result expires after a day, whether or not anybody has read it.",
            shows=r"exists: +True\nexpires in: +24 hours",
            right=True,
        ),
        Choice(
            "The result, until somebody deletes it.",
            "A result stays until it is deleted only if you set `result_expires` to `None`. The"
            " default is one day.",
            shows=r"exists: +True\nexpires in: +(never|0 hours)",
        ),
    ],
    code="""\
@app.task
def fetch(url):
    site.get(url)
    return "done"
""",
)

get_when_ignored = Question(
    "The task ignores its result, and it fails. What does `get(timeout=10)` do?",
    [
        Choice(
            "It returns `None` at once.",
            "The handle from `delay()` knows that no result will be stored, so it does not wait.",
            shows=r"(?s)get\(\) returned None.*attempt 1",
            right=True,
        ),
        Choice(
            "It returns `None` when the task ends.",
            "A caller finds out that a task has ended only from its stored result. With none to"
            " wait for, `get()` returns at once.",
            shows=r"(?s)attempt 1.*get\(\) returned None",
        ),
        Choice(
            "It raises `NotFound`.",
            "The option sounds as if it covers only return values. But a failure is a result too,"
            " and by default it is ignored as well.",
            shows=r"get\(\) raised NotFound",
        ),
        Choice(
            "It times out after ten seconds.",
            "A handle that you create from the id would time out. This one came from `delay()`, so"
            " it knows that no result is coming.",
            shows=r"get\(\) timed out",
        ),
    ],
    code="""\
@app.task(ignore_result=True)
def fetch_and_ignore(url):
    site.get(url)
    return "done"
""",
)

ignored_in_a_chain = Question(
    "The page is fine. How does the chain `fetch.s(url) | measure.s()` end?",
    [
        Choice(
            "`measure` never runs, and stays PENDING.",
            "A chain does not wait for a stored result. The worker that ran `fetch` sends"
            " `measure` itself, with the text in the message.",
            shows="measure: +PENDING",
        ),
        Choice(
            "`measure` is given the text, and succeeds.",
            "`ignore_result` only keeps the result out of the backend, and the worker still passes"
            " it to the next task.",
            shows="measure: +SUCCESS 33",
            right=True,
        ),
        Choice(
            "`measure` is given `None`, and fails.",
            "`None` is what `get()` would give you. But the worker still has the real return"
            " value, and passes that on.",
            shows="measure: +FAILURE",
        ),
    ],
)

SHORTEST_TTL = 600
LONGEST_TTL = 3600


def _nothing_is_stored(order: Order) -> None:
    states = {order.trace.backend[task_id].state for task_id in order.trace.tasks}
    reason = "a `fetch` that succeeds should leave nothing in the backend, but it left a result"
    require(states <= {"PENDING", ""}, reason)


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
    reason = "a result should be gone within an hour, but this backend does not expire it by itself"
    require(isinstance(backend, RedisBackend), reason)
    if answer == "ok":
        must.end_in(order, "SUCCESS", str(SIZES[url]))
    else:
        must.end_in(order, "FAILURE")
    ttl_ms = backend.client.pttl(backend.get_key_for_task(order.task_id))
    promise = "the result should be kept for between ten minutes and an hour, but it"
    require(ttl_ms != -1, f"{promise} never expires")
    require(ttl_ms / 1000 <= LONGEST_TTL, f"{promise} is kept for more than an hour")
    # The TTL has been running, though for no longer than the order took.
    longest = ttl_ms / 1000 + time.monotonic() - began
    require(longest >= SHORTEST_TTL, f"{promise} is kept for less than ten minutes")
    if task == "fetch":
        reason = "only a `fetch` that succeeds should mark its URL ok, but one that failed did"
        require(order.marks[-1:] != ["ok"], reason)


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
