"""States, and what PENDING means."""

from retrylab.course._states_grader import outlive_the_result
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading.experiment import Experiment, Run

__all__ = ["outlive_the_result"]

lesson = Lesson(
    minutes=20,
    show_live=(
        "Ask for the state of a made-up id. Draw the two state diagrams, and ask which arrow the"
        " customer's crawl took last. Then go through the explorer's cases."
    ),
    wrong_predictions=(
        "The tempting answers are that a running attempt says STARTED, that revoking stops a task"
        " that is running, and that an unknown id raises."
    ),
    discuss="What does your application show for a job whose result expired last night?",
    cut_when_late="The two sections on revoking.",
    symptoms={
        "A job that finished days ago says `PENDING`": (
            "Its result expired, and a missing result reads as PENDING."
        ),
        "A task that is plainly running says `PENDING` or `RETRY`": (
            "Nothing is written when an attempt starts, unless `task_track_started` is on."
        ),
        "A task was revoked, and ended in `SUCCESS`": (
            "It had already started, or the worker restarted without `--statedb` and forgot the"
            " order."
        ),
        "A task says `REVOKED`, and later `SUCCESS`": (
            "From Celery 5.6, a worker can write REVOKED for a task that is running, or that"
            " runs after a restart. The task's result then replaces it."
        ),
    },
    dropped=["running-and-waiting"],
)

during_attempt_two = Question(
    "Attempt 1 found the site down, and attempt 2 is running. What is the task's state?",
    [
        Choice(
            "RETRY.",
            "Attempt 1 wrote that as it ended, and nothing has been written since.",
            shows=r"attempt 2 is running +RETRY",
            right=True,
        ),
        Choice(
            "STARTED.",
            "Celery has a STARTED state, but the worker does not write it unless you ask.",
            shows=r"attempt 2 is running +STARTED",
        ),
        Choice(
            "PENDING, as for a new task.",
            "A retry keeps the task's id, and with it whatever attempt 1 wrote.",
            shows=r"attempt 2 is running +PENDING",
        ),
        Choice(
            "FAILURE, until attempt 2 succeeds.",
            "An attempt that asks for a retry has not failed the task, so no caller sees an error.",
            shows=r"attempt 2 is running +FAILURE",
        ),
    ],
)

revoke_both = Question(
    "Both tasks are revoked, and then the site answers. How do they end?",
    [
        Choice(
            "Both are REVOKED.",
            "Revoking does not interrupt a task that has started. Even where that task reads"
            " REVOKED for a while, it runs to its end and stores its result.",
            shows=r"was running +REVOKED",
        ),
        Choice(
            "The running one succeeds, and the waiting one is REVOKED.",
            "The order keeps a task from starting, and the first had already started.",
            shows=r"was running +SUCCESS.*\nwas waiting +REVOKED",
            right=True,
        ),
        Choice(
            "Both succeed: a message cannot be taken back once it is sent.",
            "The message is not taken back. But as long as the worker remembers the id, it declines"
            " to run it.",
            shows=r"was waiting +SUCCESS",
        ),
    ],
)

a_made_up_id = Question(
    "You ask for the state of an id that was never sent. What do you get?",
    [
        Choice(
            "An exception: there is no such task.",
            "To know that, Celery would need a list of every task that was sent, and it has none.",
            shows="Error|NotRegistered",
        ),
        Choice(
            "`None`.",
            "That is what Redis answers. Celery turns it into a state.",
            shows=r"state: +None",
        ),
        Choice(
            "PENDING.",
            "The same answer as for a task that is running at this moment.",
            shows=r"state: +PENDING",
            right=True,
        ),
    ],
)

_SEND = "result = fetch.delay(url)\n"
_FINISH = f"{_SEND}settle()  # wait for the worker\n"

# What the caller does before it asks for the state.
_CASES = {
    "queued": '# No worker reads this queue.\nresult = fetch.apply_async([url], queue="slow")\n',
    "running": f'site.script(url, "hold")\n{_SEND}site.wait_until_held(url)\n',
    "a mistyped id": _FINISH,
    "expired": (
        f"import time\n\n{_FINISH}"
        'key = f"celery-task-meta-{result.id}"\n'
        "while redis_client.exists(key):\n"
        "    time.sleep(0.05)\n"
    ),
    "forgotten": f"{_FINISH}result.forget()\n",
    "`ignore_result`": _FINISH,
    "`raise Ignore()`": _FINISH,
}


def _look_alike(case: str, track_started: str) -> Experiment:
    raises_ignore = case == "`raise Ignore()`"
    lines = ["from celery.exceptions import Ignore"] if raises_ignore else []
    lines += [
        "from retrylab.crawler import site",
        "",
        f"app.conf.task_track_started = {track_started == 'tracking on'}",
    ]
    if case == "expired":
        lines.append("app.conf.result_expires = 1  # default: a day")
    lines += [
        "",
        "@app.task(ignore_result=True)" if case == "`ignore_result`" else "@app.task",
        "def fetch(url):",
        "    site.get(url)",
        "    raise Ignore()" if raises_ignore else '    return "done"',
    ]
    task_id = "result.id[:-1]" if case == "a mistyped id" else "result.id"
    caller = f'url = "https://example.com/a"\n{_CASES[case]}print(app.AsyncResult({task_id}).state)'
    return Experiment("\n".join(lines), caller)


def _state_read(run: Run) -> Outcome:
    state = run.error or run.printed.strip()
    if state == "PENDING":
        return Outcome(state, "open")
    if run.trace.paused:
        return Outcome(state, "good")
    return Outcome(f"{state}, but over", "bad")


look_alikes = Explorer(
    toggles={"The task": list(_CASES), "`task_track_started`": ["tracking off", "tracking on"]},
    experiment=_look_alike,
    outcome=_state_read,
)
