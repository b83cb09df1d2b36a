"""The exercise of the lesson on states: a status that outlives the task's result."""

from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace.experiment import Run

URL = "https://example.com/a"

_EXPIRE = """
for key in app.backend.client.keys("celery-task-meta-*"):
    app.backend.client.delete(key)
"""
_ASK = "\nprint(repr(job_status(job)))\n"

# The caller stalls just after sending, as it would if the system gave the processor to others.
_SLOW_CALLER = """
send = app.send_task
def send_and_stall(*args, **kwargs):
    result = send(*args, **kwargs)
    settle()
    return result
app.send_task = send_and_stall
"""


def _finished(answer: str) -> str:
    return f"site.script({URL!r}, {answer!r})\njob = submit({URL!r})\nsettle()\n"


_ONE_BEHIND_ANOTHER = f"""
site.script({URL!r}, "hold", "ok")
first = submit({URL!r})
site.wait_until_held({URL!r})
second = submit({URL!r})
try:
    for job in (first, second, "no-such-job"):
        print(repr(job_status(job)))
finally:
    site.release({URL!r})
"""


def _says(*expected: tuple[str, str]) -> Promise:
    """Each answer that the caller printed, as the job asked about and its right status."""

    def promise(run: Run) -> str | None:
        for (job, status), said in zip(expected, run.printed.splitlines(), strict=False):
            if said != repr(status):
                return f"for {job}, job_status said {said}, not {status!r}"
        return None

    return promise


def _ends(name: str, answer: str, status: str) -> Situation:
    # Two jobs, so that the second has never been asked about when its result goes.
    return Situation(
        name,
        _finished(answer) + _ASK + _finished(answer) + _EXPIRE + _ASK,
        [
            must.requested(URL),
            _says(("a job that has just ended", status), ("a job whose result has gone", status)),
        ],
    )


outlive_the_result = Exercise(
    situations=[
        Situation(
            "A busy worker, and a mistyped id",
            _ONE_BEHIND_ANOTHER,
            [
                must.fetched(URL),
                _says(
                    ("a job that is running", "running"),
                    ("a job that is waiting its turn", "queued"),
                    ("an id that was never submitted", "unknown"),
                ),
            ],
        ),
        _ends("A page that is fetched", "ok", "done"),
        _ends("A page that is gone", "gone", "failed"),
        Situation(
            "A worker that is quicker than the caller",
            _SLOW_CALLER + _finished("ok") + _ASK,
            [must.fetched(URL), _says(("a job that ended before submit returned", "done"))],
        ),
    ],
)
