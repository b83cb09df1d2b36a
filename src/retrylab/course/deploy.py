"""A deploy."""

from typing import Any

from retrylab.cells.workers import workers
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course._waits import waits_after_requests
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import Step, about, situation, step
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        "The explorer's row for a new argument with a default. Ask why it is safe in only one"
        " direction, and what that means for the order of a deploy."
    ),
    wrong_predictions=(
        "Expect people to say that a worker runs all its prefetched tasks before it exits,"
        " and that a message for an unknown task stays on the queue."
    ),
    discuss="How old can a message on your queue be, and how many releases is that?",
    cut_when_late="The first prediction. Say that a worker puts back what it has not started.",
    symptoms={
        "After a deploy, a task stays PENDING for ever, and the log ends at `Warm shutdown`": (
            "It was still running when the grace period ended, and had no `acks_late`.",
            "When the grace period ends",
        ),
        "After a deploy, some tasks or retries run an hour late": (
            "A killed worker had prefetched their messages. On Redis, those return only after"
            " the visibility timeout.",
            "When the grace period ends",
        ),
        "After a `Cold shutdown`, a task stays in RETRY and is never retried": (
            "The worker cancelled it and stored RETRY, but sent no message. It had no `acks_late`.",
            "Cold and soft shutdowns",
        ),
        "A soft shutdown cancels its tasks long before `worker_soft_shutdown_timeout`": (
            "The worker got a second signal, which cancels them at once.",
            "Which to choose",
        ),
        "Each restart fails tasks with `Worker exited prematurely: signal 15 (SIGTERM)`": (
            "The platform sends SIGTERM to the pool's processes as well as to the main process.",
            "Which to choose",
        ),
        "`Received unregistered task` or `NotRegistered`, just after a release": (
            "The task was renamed or moved while messages with its old name were waiting.",
            "Changing a task between releases",
        ),
        "`missing 1 required positional argument` or `unexpected keyword argument`, in a deploy": (
            "The message was sent by one release, and run by another with a different signature.",
            "Changing a task between releases",
        ),
    },
    dropped=["grace-period-ends"],
)

_BUSY_WORKER = """\
@app.task
def crawl(url):
    site.get(url)
...
def get_busy():
    ...
    a = crawl.delay(slow)
    site.wait_until_held(slow)
    b = crawl.delay("https://example.com/b")
    workers.wait_until_taken(b)"""

prefetched = Question(
    "The worker gets SIGTERM while `a` is running and `b` is prefetched. What happens to `b`?",
    [
        Choice(
            "The old worker runs it before it exits.",
            "The worker has already taken `b`, but it waits only for tasks that have started. It"
            " puts `b` back on the queue.",
            shows=r"old [ *:|]+GET example.com/b",
        ),
        Choice(
            "The new worker runs it.",
            "The old worker finishes `a`, and puts `b` back on the queue before it exits.",
            shows=r"new [ *:|]+GET example.com/b",
            right=True,
        ),
        Choice(
            "It is lost, because it has no `acks_late`.",
            "Without `acks_late`, a message is acknowledged when its task starts, not when it is"
            " prefetched. `b` had not started, so the worker put it back.",
            shows=r"#2: PENDING",
        ),
    ],
    code=_BUSY_WORKER,
)

old_messages = Question(
    "The old release sent one `fetch` and one `crawl`. What happens to them on the new worker?",
    [
        Choice(
            "Both fail, and their messages are gone.",
            "The worker does not know the old name, and the old arguments do not fit."
            " `acks_late` helps only if a worker stops, and this one did not.",
            shows=r"fetch: FAILURE.*\ncrawl: FAILURE",
            right=True,
        ),
        Choice(
            "`crawl` fails, and `fetch` stays on the queue.",
            "A worker does not choose messages by name. It takes the next one, and discards it"
            " if it has no task with that name.",
            shows=r"fetch: PENDING.*\ncrawl: FAILURE",
        ),
        Choice(
            "Both succeed, with the old release's code.",
            "The old code is gone with the old worker. A message contains only a task's name and"
            " arguments.",
            shows=r"fetch: SUCCESS.*\ncrawl: SUCCESS",
        ),
    ],
    code="""\
# The old release
@app.task(name="crawler.fetch")
def fetch(url):
...
@app.task(name="crawler.crawl")
def crawl(url):
...
# The new release
@app.task(name="crawler.download", acks_late=True)
def download(url):
...
@app.task(name="crawler.crawl", acks_late=True)
def crawl(url, customer):""",
)

_OLD_TASK = ("crawl", "url, depth", "url, 2")
# The new release's name for the task, its parameters, and the arguments that its callers send.
_CHANGES = {
    "renames the task": ("download", "url, depth", "url, 2"),
    "adds an argument": ("crawl", "url, depth, customer", 'url, 2, "acme"'),
    "adds an argument with a default": ("crawl", "url, depth, customer=None", 'url, 2, "acme"'),
    "removes an argument": ("crawl", "url", "url"),
}
_TO_NEW, _TO_OLD = "old message, new worker", "new message, old worker"


def _mixed_releases(change: str, direction: str) -> Experiment:
    old, new = _OLD_TASK, _CHANGES[change]
    (sent, _, arguments), (name, parameters, _) = (old, new) if direction == _TO_NEW else (new, old)
    code = f'@app.task(name="crawler.{name}")\ndef {name}({parameters}):\n    return "done"\n'
    return Experiment(code, f'url = "{URL}"\napp.send_task("crawler.{sent}", [{arguments}])')


def _ending(run: Run) -> Outcome:
    result = run.trace.result
    if result.state == "SUCCESS":
        return Outcome("Runs", "good")
    return Outcome(result.value.partition(":")[0], "bad")


changes = Explorer(
    toggles={"The new release": list(_CHANGES), "During the deploy": [_TO_NEW, _TO_OLD]},
    experiment=_mixed_releases,
    outcome=_ending,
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

_OLD = "unknown"  # the customer of every order that the old release sends
ORDERS_AT_ONCE = 12


def _send(
    caller: Caller, customer: str, url: str, by_keyword: bool = False, retries: int = 0
) -> str:
    """Send an order as the old release or the new one does, and return its id."""
    values = {"url": url} if customer == _OLD else {"customer": customer, "url": url}
    call = ([], values) if by_keyword else (list(values.values()), {})
    if customer == _OLD:
        return str(caller["app"].send_task("crawler.fetch", *call, retries=retries).id)
    return str(caller["crawl"].apply_async(*call).id)


def _ends(order: Order, customer: str, error: str = "") -> None:
    due = f"FAILURE {error}" if error else f"SUCCESS '{order.url} for {customer}'"
    reason = f"the order should end in {due}, but the backend says {order.stored}"
    require(str(order.stored).startswith(due), reason)


def _is_requested(order: Order, times: int) -> None:
    """Require so many requests for the page, a minute apart."""
    waits = waits_after_requests(order)
    made = must.times(len(waits))
    reason = f"the page should be requested {must.times(times)}, but it was requested {made}"
    require(len(waits) == times, reason)
    for wait in waits[:-1]:
        require(wait == 60, f"a retry should wait 60 s in the queue, but it waited {wait} s")
    reason = f"the order should end after its last request, but it waited {waits[-1]} s more"
    require(not waits[-1], reason)


@step
def _order(
    caller: Caller, /, customer: str, answers: str, requests: int, error: str = "", **options: Any
) -> None:
    url = Page(OTHER_URL if options else URL, answers).script()
    order = caller.wait_for(url, _send(caller, customer, url, **options))
    _ends(order, customer, error)
    _is_requested(order, requests)


def _served(customer: str) -> list[Step]:
    return [
        _order(customer, "ok", 1),
        _order(customer, "down down down ok", 4),
        about("an order sent by keyword", _order(customer, "down ok", 2, by_keyword=True)),
    ]


def _refused(customer: str) -> list[Step]:
    return [
        about("a site that stays down", _order(customer, "down", 4, "SiteDown")),
        about("a page that is gone", _order(customer, "gone", 1, "NotFound")),
        about("a site that is busy", _order(customer, "busy", 1, "RateLimited")),
        about(
            "a retry that gets a garbled page", _order(customer, "down garbled", 2, "ValueError")
        ),
    ]


def _retried_before(retries: int, by_keyword: bool) -> Step:
    order = _order(_OLD, "down", 4 - retries, "SiteDown", retries=retries, by_keyword=by_keyword)
    return about(f"an order that was retried {must.times(retries)} before the deploy", order)


def _many_at_once(caller: Caller) -> None:
    Page(URL, "down " * ORDERS_AT_ONCE + "ok").script()
    customers = [_OLD, "acme", "zeta"] * (ORDERS_AT_ONCE // 3)
    for customer, task_id in [(each, _send(caller, each, URL)) for each in customers]:
        _ends(order := caller.wait_for(URL, task_id), customer)
        _is_requested(order, 2)


def _killed(name: str, customer: str) -> Situation:
    def kill(caller: Caller) -> None:
        task_id = _send(caller, customer, Page(URL, "hold down ok").script())
        site.wait_until_held(URL)
        workers.signal("SIGKILL")
        workers.start("next")
        _ends(caller.wait_for(URL, task_id), customer)

    # A time limit would run while the page is on hold.
    return situation(name, kill, time_limit=None, options="--hostname old")


def _an_old_order(caller: Caller) -> None:
    _ends(caller.wait_for(URL, _send(caller, _OLD, Page(URL).script())), _OLD)


both_releases = Exercise(
    situations=[
        situation("New orders", *_served("acme"), *_refused("zeta")),
        situation("Old orders", *_served(_OLD), *_refused(_OLD)),
        situation(
            "Retries from before the deploy", _retried_before(2, False), _retried_before(3, True)
        ),
        situation("Many orders for one page", _many_at_once, most_attempts=5 * ORDERS_AT_ONCE),
        _killed("The worker is killed during a new order", "acme"),
        _killed("The worker is killed during an old order", _OLD),
        # The old task may hand the order on before any request, and must survive a kill there too.
        situation("A kill at every step of an old order", _an_old_order, faults=("kill-worker",)),
    ],
)
