"""At least once."""

from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace.experiment import Experiment, Run

lesson = Lesson(
    minutes=25,
    show_live="In the explorer, turn on both settings, then choose eight kills in a row.",
    wrong_predictions=(
        "Most expect Celery to notice that it already holds a message with that id. Nearly all"
        " expect `acks_late` alone to rerun a task whose process was killed."
    ),
    discuss="For each of your tasks, which is worse: to be lost, or to run twice?",
    cut_when_late="The section on a long task with `acks_late`.",
    symptoms={
        "A task with a long `countdown` ran twice, and the log shows no retry": (
            "It waited longer than the broker's `visibility_timeout`, and was delivered again."
        ),
        "A long task with `acks_late` starts again before it has finished": (
            "It ran for longer than the broker's `visibility_timeout`."
        ),
        "`WorkerLostError` and `Worker exited prematurely: signal 9 (SIGKILL)`": (
            "The pool process was killed. The task is rerun only with both `acks_late` and"
            " `reject_on_worker_lost`."
        ),
        "One task kills a worker's process again and again, despite `max_retries`": (
            "`reject_on_worker_lost` puts the same message back, so its count never goes up."
        ),
    },
)

overdue = Question(
    "The countdown is longer than the visibility timeout, and a scan comes in between. What then?",
    [
        Choice(
            "The task runs once: the worker sees that it already holds that id.",
            "A worker does not compare ids. Every retry arrives under an id that it has seen.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "The task never runs: its message has timed out.",
            "The timeout does not discard a message. It is there so that none is lost.",
            shows=r"attempts: +0\n",
        ),
        Choice(
            "The task runs twice.",
            "The scan puts the message back, and nobody tells the worker to drop its copy.",
            shows=r"attempts: +2\n",
            right=True,
        ),
    ],
)

killed = Question(
    "The task has `acks_late=True`, and its process is killed in the first run. What happens?",
    [
        Choice(
            "The message was never acknowledged, so the task runs again.",
            "It had not been acknowledged yet. But the worker's main process is alive, and it"
            " decides what becomes of the message.",
            shows=r"delivery 2",
        ),
        Choice(
            "Celery retries it, up to `max_retries` times.",
            "A retry is sent by the task's own process, and that process is dead.",
            shows=r"attempt 2",
        ),
        Choice(
            "The task fails, and does not run again.",
            "The main process counts that as the end of the task, and acknowledges the message.",
            shows=r"attempts: +1\n.*\nbackend says: +FAILURE WorkerLostError",
            right=True,
        ),
        Choice(
            "The task stays PENDING for ever.",
            "The dead process cannot write a result, but the main process writes one for it.",
            shows=r"backend says: +PENDING",
        ),
    ],
)

URL = "https://example.com/a"

_KILLS = {"one kill": '"kill"', "eight kills in a row": '*["kill"] * 8'}


def _kill(acks_late: str, reject: str, kills: str) -> Experiment:
    code = f"""\
from retrylab.crawler import site

@app.task(
    bind=True,
    max_retries=3,
    {acks_late.strip("`")},
    {reject.strip("`")},
)
def fetch(self, url):
    print(f"retries is {{self.request.retries}}")
    site.get(url)
    return "done"
"""
    caller = f'url = "{URL}"\nsite.script(url, {_KILLS[kills]}, "ok")\nfetch.delay(url)'
    return Experiment(code, caller, seconds=40)


def _after_the_kill(run: Run) -> Outcome:
    attempts = run.trace.attempts
    if run.trace.result.state == "FAILURE":
        return Outcome("Lost", "bad")
    if len(attempts) == 2:
        return Outcome("Rerun", "good")
    return Outcome(f"{len(attempts)} runs, retries {attempts[-1].message.retries}", "bad")


lost_or_rerun = Explorer(
    toggles={
        "When to acknowledge": ["`acks_late=False`", "`acks_late=True`"],
        "When the process is lost": [
            "`reject_on_worker_lost=False`",
            "`reject_on_worker_lost=True`",
        ],
        "How often the process dies": list(_KILLS),
    },
    experiment=_kill,
    outcome=_after_the_kill,
)

_SEND = f"result = crawl.delay({URL!r})"
# To a worker, this is what a redelivery is: the same task id, with the same count.
_SEND_AGAIN = f"crawl.apply_async([{URL!r}], task_id=result.id)"
# A repair may make the second run wait for the first, so the first is not held for good.
_OVERLAP = f"""\
site.wait_until_held({URL!r})
{_SEND_AGAIN}
import contextlib, celery.exceptions
with contextlib.suppress(celery.exceptions.TimeoutError):
    result.get(timeout=2, propagate=False)
site.release({URL!r})"""


def _crawl(answers: str, *then: str) -> str:
    script = f"site.script({URL!r}, *{answers.split()!r})"
    return "\n".join([script, _SEND, *then, "settle()", "print(pages_billed())"])


def _billed(pages: int) -> Promise:
    def promise(run: Run) -> str | None:
        billed = run.printed.strip()
        return (
            None if billed == str(pages) else f"pages_billed() is {billed}, and should be {pages}"
        )

    return promise


def _done(pages: int = 1) -> list[Promise]:
    return [
        must.nothing_left_waiting,
        must.fetched(URL),
        _billed(pages),
        must.marked(URL, "ok"),
        must.result_is("SUCCESS", "'done'"),
    ]


safe_to_repeat = Exercise(
    situations=[
        Situation("Killed once", _crawl("kill ok"), _done()),
        Situation("Delivered again afterwards", _crawl("ok", "settle()", _SEND_AGAIN), _done()),
        Situation(
            "Delivered again while it runs",
            _crawl("hold ok", _OVERLAP),
            _done(),
            options="--concurrency 2",
            most_attempts=40,
        ),
        # Four is one more than the runs that an order is allowed.
        Situation("Delivered four times", _crawl("ok", *["settle()", _SEND_AGAIN] * 3), _done()),
        Situation("Four orders for one page", _crawl("ok", *["settle()", _SEND] * 3), _done(4)),
        Situation(
            "A page that always kills",
            _crawl("kill"),
            [
                must.requested(URL, at_least=3, at_most=3),
                _billed(0),
                must.marked(URL, "failed"),
                must.result_is("SUCCESS", "'gave up'"),
            ],
            most_attempts=5,
        ),
    ],
)
