"""A deploy."""

from collections.abc import Callable

from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        "Step through the replay of the SIGKILL, and stop when the old worker has gone. Ask where"
        " each of the two messages is."
    ),
    wrong_predictions=(
        "Expect people to say that a worker finishes all that it has prefetched, and that a message"
        " without `acks_late` is lost with its worker even if its task had not started."
    ),
    discuss="How long is your grace period, and how long does your longest task run?",
    cut_when_late="The section on choosing a shutdown, except for its table.",
    symptoms={
        "After a deploy, a task stays PENDING for ever, and the log ends at `Warm shutdown`": (
            "It was still running when the grace period ended, and had no `acks_late`."
        ),
        "After a deploy, some tasks or retries run an hour late": (
            "A killed worker held their messages, which on Redis wait for the visibility timeout."
        ),
        "After a `Cold shutdown`, a task stays in RETRY and is never retried": (
            "The worker cancelled it and stored RETRY, but sent no message. It had no `acks_late`."
        ),
        "Each restart fails tasks with `Worker exited prematurely: signal 15 (SIGTERM)`": (
            "The platform sends SIGTERM to the pool's processes as well as to the main process."
        ),
        "`Received unregistered task` or `NotRegistered`, just after a release": (
            "The task was renamed or moved while messages with its old name were waiting."
        ),
        "`missing 1 required positional argument` or `unexpected keyword argument`, in a deploy": (
            "The message was sent by one release, and run by another with a different signature."
        ),
    },
)

prefetched = Question(
    "The worker gets SIGTERM while it runs `a` and holds `b`. What becomes of `b`?",
    [
        Choice(
            "The old worker runs it before it exits.",
            "It waits only for the tasks that have started.",
            shows=r"old [ *:|]+GET example.com/b",
        ),
        Choice(
            "It goes back on the queue, and the new worker runs it.",
            "Nothing is lost, and nothing runs twice.",
            shows=r"new [ *:|]+GET example.com/b",
            right=True,
        ),
        Choice(
            "It is lost, since the task does not have `acks_late`.",
            "Even without `acks_late`, a message is not acknowledged until its task starts.",
            shows=r"#2: PENDING",
        ),
    ],
)

grace_period_ends = Question(
    "The worker is killed while it runs `a` and holds `b`. Which does the new worker run?",
    [
        Choice(
            "Both, as soon as it starts.",
            "That needs someone to put both messages back, and a killed worker does nothing more.",
            shows=r"(?s)\A(?!.*visibility timeout).*#1: SUCCESS.*#2: SUCCESS",
        ),
        Choice(
            "Neither.",
            "The worker's memory is gone, but Redis still has what was not acknowledged.",
            shows=r"#2: PENDING",
        ),
        Choice(
            "Only `b`, as soon as it starts.",
            "Only `b`, yes. But Redis cannot tell that the worker that took it has died.",
            shows=r"(?s)\A(?!.*visibility timeout).*#1: PENDING.*#2: SUCCESS",
        ),
        Choice(
            "Only `b`, an hour later.",
            "`a` was acknowledged as it started. `b` has to wait for the visibility timeout.",
            shows=r"(?s)visibility timeout \(\+3[5-7]\d\d\..*#1: PENDING.*#2: SUCCESS",
            right=True,
        ),
    ],
)

old_messages = Question(
    "The new worker's tasks have `acks_late`. What becomes of the two waiting orders?",
    [
        Choice(
            "Both fail, and their messages are gone.",
            "`acks_late` guards against a worker that stops. This worker is fine, and has dealt"
            " with both messages.",
            shows=r"fetch: FAILURE.*\ncrawl: FAILURE",
            right=True,
        ),
        Choice(
            "`crawl` fails, and `fetch` waits on the queue for a worker that knows it.",
            "A worker takes whatever is next on its queue, and reads the name only afterwards.",
            shows=r"fetch: PENDING.*\ncrawl: FAILURE",
        ),
        Choice(
            "Both succeed: they run the code that sent them.",
            "A message holds a name and arguments, and no code.",
            shows=r"fetch: SUCCESS.*\ncrawl: SUCCESS",
        ),
    ],
)

URL, OTHER = "https://example.com/a", "https://example.com/b"

_SHUTDOWNS = {
    "warm": 'workers.signal("SIGTERM")\nsite.release(slow)',
    "warm, then SIGKILL": 'workers.signal("SIGTERM")\nworkers.signal("SIGKILL")',
    "cold": 'workers.signal("SIGQUIT")',
    "soft, and time runs out": 'workers.signal("SIGQUIT")',
}

_STAGES = {
    "running": """\
result = crawl.delay(slow)
site.wait_until_held(slow)
""",
    "prefetched": f"""\
keep_busy.delay(slow)
site.wait_until_held(slow)
result = crawl.delay("{OTHER}")
workers.wait_until_taken(result)
""",
    "waiting to retry": f"""\
site.script("{OTHER}", "down", "ok")
result = crawl.delay("{OTHER}")
keep_busy.delay(slow)
site.wait_until_held(slow)
workers.wait_until_taken(result)
""",
}


def _deploy(shutdown: str, stage: str, acks_late: str) -> Experiment:
    code = "from retrylab.crawler import SiteDown, site\n"
    if shutdown.startswith("soft"):
        code += "\n# In production, 25 or so.\napp.conf.worker_soft_shutdown_timeout = 0.2\n"
    code += f"""
@app.task(bind=True, {acks_late.strip("`")})
def crawl(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise self.retry(exc=err, countdown=120)
    return "done"
"""
    if stage != "running":
        code += "\n@app.task\ndef keep_busy(url):  # not drawn\n    site.get(url)\n"
    caller = f"""\
slow = "{URL}"
site.script(slow, "hold", "ok")
{_STAGES[stage]}
{_SHUTDOWNS[shutdown]}
workers.wait_until_gone()
workers.start("new")"""
    return Experiment(code, caller, "--skip-delays --hostname old", seconds=40, about="result")


def _fate(run: Run) -> Outcome:
    trace = run.trace
    if trace.result.state != "SUCCESS":
        return Outcome(f"Lost, in {trace.result.state}", "bad")
    if trace.attempts[-1].worker == "old":
        return Outcome("Finishes", "good")
    ran_before = any(each.message is trace.attempts[-1].message for each in trace.attempts[:-1])
    if any(restored.overdue for restored in trace.of(ev.Restored)):
        late = f"{trace.skipped_seconds / 3600:.0f} h late"
        return Outcome(f"Rerun, {late}" if ran_before else late, "open")
    return Outcome("Rerun" if ran_before else "Handed over", "good")


shutdowns = Explorer(
    toggles={
        "The shutdown": list(_SHUTDOWNS),
        "The task is": list(_STAGES),
        "When to acknowledge": ["`acks_late=False`", "`acks_late=True`"],
    },
    experiment=_deploy,
    outcome=_fate,
)

GONE, BUSY = "https://example.com/gone", "https://example.com/busy"
GARBLED = "https://example.com/garbled"


def _script(url: str, answers: str) -> str:
    return f"site.script({url!r}, *{answers.split()!r})"


def _new(url: str = URL) -> str:
    return f"crawl.delay('acme', {url!r})"


def _old(url: str = URL, options: str = "") -> str:
    """The message that the old release's `fetch.delay(url)` sends."""
    return f"app.send_task('crawler.fetch', [{url!r}], {options})"


def _lines(*lines: str) -> str:
    return "\n".join(lines)


def _orders_end(*endings: str) -> Promise:
    """What the backend says under each id that the caller holds starts like this."""

    def promise(run: Run) -> str | None:
        orders = [sent for sent in run.trace.tasks.values() if sent.strand == ev.CALLER]
        if len(orders) != len(endings):
            return f"{len(orders)} orders were sent to the queue, not {len(endings)}"
        for sent, ending in zip(orders, endings, strict=True):
            if not (stored := str(run.trace.backend[sent.task_id])).startswith(ending):
                return f"the backend says {stored}, not {ending}"
        return None

    return promise


def _done(url: str, customer: str) -> str:
    return f"SUCCESS '{url} for {customer}'"


def _retries_wait_a_minute(run: Run) -> str | None:
    for attempt in run.trace.attempts:
        for retry in attempt.retries_sent:
            if round(retry.delay) != 60:
                return f"a retry waited {retry.delay:g} s, and should wait 60 s"
    return None


def _asked(url: str, times: int) -> Promise:
    return must.requested(url, times, times)


def _killed(name: str, order: str, customer: str) -> Situation:
    caller = _lines(
        _script(URL, "hold ok"),
        order,
        f"site.wait_until_held({URL!r})",
        "workers.signal('SIGKILL')",
        "workers.start('next')",
    )
    # A time limit would run while the request is on hold.
    return Situation(name, caller, [_orders_end(_done(URL, customer))], time_limit=None)


def _refused(name: str, order: Callable[[str], str]) -> Situation:
    answers = {URL: "down", GONE: "gone", BUSY: "busy", GARBLED: "garbled"}
    errors = ("SiteDown", "NotFound", "RateLimited", "ValueError")
    return Situation(
        name,
        _lines(*(_lines(_script(url, answer), order(url)) for url, answer in answers.items())),
        [
            _orders_end(*(f"FAILURE {error}" for error in errors)),
            _asked(URL, 4),
            *(_asked(url, 1) for url in (GONE, BUSY, GARBLED)),
            _retries_wait_a_minute,
        ],
        most_attempts=24,
    )


both_releases = Exercise(
    situations=[
        Situation(
            "New orders",
            _lines(_script(URL, "down ok"), _new(), f"crawl.delay(url={OTHER!r}, customer='zeta')"),
            [
                _orders_end(_done(URL, "acme"), _done(OTHER, "zeta")),
                _asked(URL, 2),
                _asked(OTHER, 1),
            ],
        ),
        Situation(
            "Old orders, by position and by keyword",
            _lines(
                _script(URL, "down ok"),
                _old(),
                f"app.send_task('crawler.fetch', kwargs={{'url': {OTHER!r}}})",
            ),
            [
                _orders_end(_done(URL, "unknown"), _done(OTHER, "unknown")),
                _asked(URL, 2),
                _asked(OTHER, 1),
            ],
        ),
        Situation(
            "An old order's second retry, and a site that stays down",
            _lines(_script(URL, "down"), _old(URL, "retries=2, countdown=60")),
            [_orders_end("FAILURE SiteDown"), _asked(URL, 2), _retries_wait_a_minute],
        ),
        _refused("New orders that the site refuses", _new),
        _refused("Old orders that the site refuses", _old),
        _killed("The worker is killed during a new order", _new(), "acme"),
        _killed("The worker is killed during an old order", _old(), "unknown"),
    ],
)
