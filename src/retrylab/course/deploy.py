"""A deploy."""

from collections.abc import Callable, Mapping

from retrylab.cells.workers import workers
from retrylab.course._site import BUSY_URL, GARBLED_URL, GONE_URL, OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation, step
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
result = crawl.delay("{OTHER_URL}")
workers.wait_until_taken(result)
""",
    "waiting to retry": f"""\
site.script("{OTHER_URL}", "down", "ok")
result = crawl.delay("{OTHER_URL}")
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

# Sends an order for a URL, as one release does.
_Release = Callable[[Caller, str], object]


def _new(caller: Caller, url: str) -> None:
    caller["crawl"].delay("acme", url)


def _old(caller: Caller, url: str, **options: int) -> None:
    """Send the message that the old release's `fetch.delay(url)` sends."""
    caller["app"].send_task("crawler.fetch", [url], **options)


def _orders_end(caller: Caller, *endings: str) -> Order:
    """Wait for the orders, and require that their results begin with these texts."""
    order = caller.wait_for_all(URL)
    sent = len(order.results)
    require(sent == len(endings), f"{sent} orders were sent to the queue, not {len(endings)}")
    for stored, ending in zip(order.results, endings, strict=True):
        must.begin_with(stored, ending)
    return order


def _done(url: str, customer: str) -> str:
    return f"SUCCESS '{url} for {customer}'"


def _is_requested(order: Order, times: Mapping[str, int]) -> None:
    for url, count in times.items():
        must.request(order.for_url(url), count, count)


def _retries_wait_a_minute(order: Order) -> None:
    for attempt in order.trace.attempts:
        for retry in attempt.retries_sent:
            reason = f"a retry waited {retry.delay:g} s, and should wait 60 s"
            require(round(retry.delay) == 60, reason)


def _new_orders(caller: Caller) -> None:
    _new(caller, Page(URL, "down ok").script())
    caller["crawl"].delay(url=OTHER_URL, customer="zeta")
    order = _orders_end(caller, _done(URL, "acme"), _done(OTHER_URL, "zeta"))
    _is_requested(order, {URL: 2, OTHER_URL: 1})


def _old_orders(caller: Caller) -> None:
    _old(caller, Page(URL, "down ok").script())
    caller["app"].send_task("crawler.fetch", kwargs={"url": OTHER_URL})
    order = _orders_end(caller, _done(URL, "unknown"), _done(OTHER_URL, "unknown"))
    _is_requested(order, {URL: 2, OTHER_URL: 1})


def _old_retry(caller: Caller) -> None:
    _old(caller, Page(URL, "down").script(), retries=2, countdown=60)
    _is_requested(order := _orders_end(caller, "FAILURE SiteDown"), {URL: 2})
    _retries_wait_a_minute(order)


@step
def _refused(caller: Caller, send: _Release) -> None:
    answers = {URL: "down", GONE_URL: "gone", BUSY_URL: "busy", GARBLED_URL: "garbled"}
    for url, answer in answers.items():
        send(caller, Page(url, answer).script())
    errors = ("SiteDown", "NotFound", "RateLimited", "ValueError")
    order = _orders_end(caller, *(f"FAILURE {error}" for error in errors))
    _is_requested(order, dict.fromkeys(answers, 1) | {URL: 4})
    _retries_wait_a_minute(order)


def _killed(name: str, send: _Release, customer: str) -> Situation:
    def kill(caller: Caller) -> None:
        send(caller, Page(URL, "hold ok").script())
        site.wait_until_held(URL)
        workers.signal("SIGKILL")
        workers.start("next")
        _orders_end(caller, _done(URL, customer))

    return situation(name, kill, time_limit=None)  # a limit would run while the page is on hold


both_releases = Exercise(
    situations=[
        situation("New orders", _new_orders),
        situation("Old orders, by position and by keyword", _old_orders),
        situation("An old order's second retry, and a site that stays down", _old_retry),
        situation("New orders that the site refuses", _refused(_new), most_attempts=24),
        situation("Old orders that the site refuses", _refused(_old), most_attempts=24),
        _killed("The worker is killed during a new order", _new, "acme"),
        _killed("The worker is killed during an old order", _old, "unknown"),
    ],
)
