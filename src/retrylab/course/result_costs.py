"""What results cost."""

from retrylab.course import _orders as orders
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise
from retrylab.grading.experiment import Run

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

URL = "https://example.com/a"
LONGER_URL = "https://example.com/about"

SHORTEST_TTL = 600
LONGEST_TTL = 3600


def _nothing_is_stored(run: Run) -> str | None:
    kept = (run.trace.backend[task_id].state for task_id in run.trace.tasks)
    return None if set(kept) <= {"PENDING", ""} else "it left a result that nobody reads"


def _backend_expires_results(run: Run) -> str | None:
    if run.names["backend"] == "other":
        return "this result backend does not expire a result by itself, as Redis does"
    return orders.readable_by_id(run)


def _expires_in_time(run: Run) -> str | None:
    if run.names["ttl_ms"] == -1:
        return "the result never expires"
    left = run.names["ttl_ms"] / 1000
    if left > LONGEST_TTL:
        return "the result is kept for more than an hour"
    # The TTL had been running when it was read, though for no longer than the order took.
    if left + run.names["seconds_taken"] < SHORTEST_TTL:
        return "the result is kept for less than ten minutes"
    return None


def _not_marked_ok(run: Run) -> str | None:
    marked = story.marks(run.trace, URL)[-1:] == ["ok"]
    return "the URL is marked ok, and was never fetched" if marked else None


def _leaves_only_a_mark(url: str) -> list[Promise]:
    return [must.fetched(url), must.marked(url, "ok"), _nothing_is_stored]


def _is_kept(state: str, value: str | None = None) -> list[Promise]:
    return [_backend_expires_results, must.result_is(state, value), _expires_in_time]


def _a_retry_leaves_nothing(run: Run) -> str | None:
    """No retry is asked for. But where errors are stored, so is RETRY, and nothing replaces it."""
    return None if must.fetched(URL)(run) else _nothing_is_stored(run)


def _order(
    task: str, url: str, answers: list[str], promises: list[Promise], about: str = ""
) -> orders.Order:
    send = f"{task}.delay({url!r}).id"
    return orders.Order(orders.script(url, *answers), send, promises, about)


def _size(url: str, size: int, about: str = "") -> orders.Order:
    promises = [must.fetched(url), *_is_kept("SUCCESS", str(size))]
    return _order("page_size", url, ["ok"], promises, about)


keep_what_is_read = Exercise(
    situations=[
        orders.in_turn(
            "A fetch that succeeds", _order("fetch", URL, ["ok"], _leaves_only_a_mark(URL))
        ),
        orders.in_turn(
            "A fetch that fails",
            *(
                _order("fetch", URL, [error], [*_is_kept("FAILURE"), _not_marked_ok], what)
                for error, what in orders.ERRORS.items()
            ),
            _order("fetch", URL, ["down", "ok"], [_a_retry_leaves_nothing], "a fetch that retried"),
            _order("fetch", LONGER_URL, ["ok"], _leaves_only_a_mark(LONGER_URL), "a later fetch"),
        ),
        orders.in_turn(
            "The dashboard asks for a size",
            _size(URL, 33),
            _order("page_size", URL, ["gone"], _is_kept("FAILURE"), orders.ERRORS["gone"]),
            _size(LONGER_URL, 37, "a longer page"),
        ),
    ],
)
