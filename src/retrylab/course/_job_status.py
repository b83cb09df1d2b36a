"""The exercise of the lesson on states: a status that outlives the task's result."""

from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation, WrongRepair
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


_RECORD_FIRST = """\
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
"""
_SEND_FIRST = """\
    job = fetch.delay(url).id
    redis_client.hset("jobs", job, "queued")
"""
_READ_THE_RECORD = 'return redis_client.hget("jobs", job) or "unknown"'
_ASK_CELERY = """\
if not redis_client.hexists("jobs", job):
        return "unknown"
    state = app.AsyncResult(job).state
    """
_RECORD_BOTH_ENDINGS = """\
record("running")
    try:
        site.get(url)
    except Exception:
        record("failed")
        raise
    record("done")"""


def _repair(task: str, status: str = _READ_THE_RECORD, submit: str = _RECORD_FIRST) -> str:
    return f"""\
from uuid import uuid4
from retrylab.crawler import site

app.conf.task_track_started = True

WORDS = {{"PENDING": "queued", "STARTED": "running", "SUCCESS": "done", "FAILURE": "failed"}}

def record(status):
    redis_client.hset("jobs", fetch.request.id, status)

@app.task
def fetch(url):
    {task}

def submit(url):
{submit}
    return job

def job_status(job):
    {status}
"""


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
    starter_breaks="for a job whose result has gone, job_status said 'queued'",
    other_solution="""\
from celery import Task
from retrylab.crawler import site

app.conf.task_track_started = True

class Recorded(Task):
    def on_success(self, value, job, args, kwargs):
        redis_client.set(f"ended:{job}", "done")

    def on_failure(self, error, job, args, kwargs, info):
        redis_client.set(f"ended:{job}", "failed")

@app.task(base=Recorded)
def fetch(url):
    site.get(url)

def submit(url):
    job = fetch.delay(url).id
    redis_client.sadd("sent", job)
    return job

def job_status(job):
    if not redis_client.sismember("sent", job):
        return "unknown"
    started = app.AsyncResult(job).state == "STARTED"
    return redis_client.get(f"ended:{job}") or ("running" if started else "queued")
""",
    wrong_repairs={
        "take PENDING for done": WrongRepair(
            _repair(
                "site.get(url)",
                _ASK_CELERY + 'return "done" if state == "PENDING" else WORDS[state]',
            ),
            "waiting its turn, job_status said 'done'",
        ),
        "copy the state when someone asks": WrongRepair(
            _repair(
                "site.get(url)",
                _ASK_CELERY
                + 'if state != "PENDING":\n        redis_client.hset("jobs", job, WORDS[state])\n'
                + f"    {_READ_THE_RECORD}",
            ),
            "whose result has gone, job_status said 'queued'",
        ),
        "record only success": WrongRepair(
            _repair('record("running")\n    site.get(url)\n    record("done")'),
            "said 'running', not 'failed'",
        ),
        "never fetch": WrongRepair(_repair('record("done")'), "never fetched"),
        "send, and then write the record": WrongRepair(
            _repair(_RECORD_BOTH_ENDINGS, submit=_SEND_FIRST),
            "ended before submit returned, job_status said 'queued'",
        ),
    },
)
