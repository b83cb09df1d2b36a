"""States, and why PENDING means "unknown"."""

from retrylab.course._job_status import outlive_the_result
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.trace.experiment import Experiment, Run

__all__ = ["outlive_the_result"]

lesson = Lesson(
    minutes=20,
    show_live=(
        "Ask for the state of a made-up id. Then go through the explorer's cases, and compare each"
        " timeline with the one word that the backend has for it."
    ),
    wrong_predictions=(
        "The tempting answers are that a running task says STARTED, that an unknown id raises,"
        " and that revoking stops a task that is running."
    ),
    discuss="What does your application show for a job whose result expired last night?",
    cut_when_late="The section on REVOKED.",
    symptoms={
        "A job that finished days ago says `PENDING`": (
            "Its result expired, and a missing result reads as PENDING."
        ),
        "A task that is plainly running says `PENDING` or `RETRY`": (
            "Nothing is written when an attempt starts, unless `task_track_started` is on."
        ),
        "A task was revoked, and ended in `SUCCESS`": (
            "It had already started. Revoking only keeps a task from starting."
        ),
    },
)

running_and_waiting = Question(
    "One task is running, and the other is waiting its turn. What are their states?",
    [
        Choice(
            "STARTED and PENDING.",
            "Celery has a STARTED state, but the worker does not write it unless you ask.",
            shows=r"running +STARTED",
        ),
        Choice(
            "PENDING and PENDING.",
            "Nothing has been written for either of them yet.",
            shows=r"running +PENDING.*\nwaiting its turn +PENDING",
            right=True,
        ),
        Choice(
            "PENDING, and no state yet for the one that is waiting.",
            "You always get a state, even when the backend has never heard of the task.",
            shows=r"waiting its turn +None",
        ),
    ],
)

revoke_both = Question(
    "Both tasks are revoked, and then the site answers. How do they end?",
    [
        Choice(
            "Both are REVOKED.",
            "Revoking keeps a task from starting. It does not interrupt one that has started.",
            shows=r"was running +REVOKED",
        ),
        Choice(
            "The running one succeeds, and the waiting one is REVOKED.",
            "For the first task the order came too late.",
            shows=r"was running +SUCCESS.*\nwas waiting +REVOKED",
            right=True,
        ),
        Choice(
            "Both succeed: a message cannot be taken back once it is sent.",
            "The message is not taken back, but the worker remembers the id and declines to run"
            " it.",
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
    lines = [
        *["from celery.exceptions import Ignore"] * raises_ignore,
        "from retrylab.crawler import site",
        "",
        f"app.conf.task_track_started = {track_started == 'tracking on'}",
        *["app.conf.result_expires = 1  # default: a day"] * (case == "expired"),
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
