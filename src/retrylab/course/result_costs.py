"""What results cost."""

from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Situation
from retrylab.trace.experiment import Run

lesson = Lesson(
    minutes=15,
    show_live=(
        "Print one stored value, and run the plots. Then put your own number of tasks a day into"
        " the table."
    ),
    wrong_predictions=(
        "The tempting answers are that `get()` consumes the result, and that ignoring a result"
        " still lets an exception through."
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
    },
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

after_expiry = Question(
    "You read a result, and then it expires. What state does that handle give, and a fresh one?",
    [
        Choice(
            "SUCCESS from both: the state outlives the value.",
            "The state and the value are in one key, and they go together.",
            shows="fresh handle: +SUCCESS",
        ),
        Choice(
            "PENDING from both.",
            "The fresh one does say PENDING. The old one does not ask the backend again.",
            shows="old handle: +PENDING",
        ),
        Choice(
            "SUCCESS from the old handle, and PENDING from the fresh one.",
            "One answers from memory, and the other from Redis.",
            shows=r"old handle: +SUCCESS\nfresh handle: +PENDING",
            right=True,
        ),
    ],
)

URL = "https://example.com/a"

SHORTEST_TTL = 600
LONGEST_TTL = 3600
SLACK = 60  # the TTL has been running for a moment by the time that it is read


def _send(task: str, answer: str) -> str:
    return f"""
site.script({URL!r}, {answer!r})
result = {task}.delay({URL!r})
settle()
ttl = app.backend.client.ttl(app.backend.get_key_for_task(result.id))
"""


def _nothing_is_stored(run: Run) -> str | None:
    return None if run.trace.result.state == "PENDING" else "it left a result that nobody reads"


def _expires_in_time(run: Run) -> str | None:
    ttl = run.names["ttl"]
    if ttl == -1:
        return "the result never expires"
    if ttl > LONGEST_TTL:
        return "the result is kept for more than an hour"
    return "the result is kept for less than ten minutes" if ttl < SHORTEST_TTL - SLACK else None


keep_what_is_read = Exercise(
    situations=[
        Situation(
            "A fetch that succeeds",
            _send("fetch", "ok"),
            [must.fetched(URL), must.marked(URL, "ok"), _nothing_is_stored],
        ),
        Situation(
            "A fetch that fails",
            _send("fetch", "gone"),
            [must.result_is("FAILURE"), _expires_in_time],
        ),
        Situation(
            "The dashboard asks for a size",
            _send("page_size", "ok"),
            [must.fetched(URL), must.result_is("SUCCESS", "33"), _expires_in_time],
        ),
    ],
)
