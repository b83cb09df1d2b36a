"""On RabbitMQ."""

import time
from email.utils import formatdate
from typing import Any

from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site
from retrylab.draw.names import seconds
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import Step, about, situation, step
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        "The first prediction: ask what the worker was doing for those ten minutes. Have everyone"
        " run the first `%%worker` cell beforehand, since it may have to fetch RabbitMQ."
    ),
    wrong_predictions=(
        "Most people expect a countdown to wait in the broker, so that it costs the worker nothing."
        " Those who remember Redis will predict that the long countdown runs twice."
    ),
    discuss="How many retries can be waiting at once, and who chooses how long they wait?",
    cut_when_late="The explorer. Go straight to the settings for native delayed delivery.",
    symptoms={
        "On RabbitMQ, workers are idle and log no error, while the queue grows": (
            "On RabbitMQ 4, messages that wait for a countdown can fill a worker's prefetch limit.",
            "The prefetch limit",
        ),
        "`PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out`": (
            "On RabbitMQ, a worker held a message for longer than `consumer_timeout`: through a"
            " long countdown, a wait for a free process, or a long run with `acks_late`.",
            "The consumer timeout",
        ),
        "Workers exit with `Unrecoverable error: PreconditionFailed`, about every 30 minutes": (
            "A message with a long countdown goes back on the queue, and stops each worker that"
            " takes it.",
            "The consumer timeout",
        ),
        "A retry fails with `countdown must be a positive number`": (
            "Native delayed delivery refuses a countdown between 0 and 1 s.",
            "A countdown of less than a second",
        ),
        "With quorum queues, a countdown still stalls or stops the worker": (
            "The exchange of the task's own queue is still direct.",
            "Queues that routes create",
        ),
        "After a move to quorum queues, earlier tasks stay PENDING": (
            "Their messages are in the old queue, which no worker reads any more.",
            "Drain the old queue",
        ),
        "Sending a task with a countdown raises `no exchange 'celery_delayed_27'`": (
            "No worker has started with the quorum settings yet.",
            "Start the workers first",
        ),
        "After a worker crashed many times, tasks on a quorum queue stay PENDING": (
            "RabbitMQ dropped their messages at the queue's delivery limit.",
            "The delivery limit",
        ),
        "You raised `x-consumer-timeout`, and the old timeout still applies": (
            "A queue's arguments are set when it is created, and do not change.",
            "If you must keep classic queues",
        ),
        "On RabbitMQ, a task with `acks_late` ran twice, and no worker died": (
            "The worker lost its connection, so the message went back on the queue.",
            "A lost connection",
        ),
        "With `rpc://`, a task that has finished is PENDING": (
            "The result is a single message, for the thread that sent the task. Either you are"
            " asking from another thread or process, or `get()` has already taken it.",
            "Results by `rpc://`",
        ),
    },
    dropped=["killed-worker", "long-waits", "swallowed", "wait-in-hops", "who-can-read"],
)

behind_the_countdowns = Question(
    "Four messages have a countdown of ten minutes. A fifth has none, and the worker's only"
    " process is free. When does the fifth run?",
    [
        Choice(
            "At once.",
            "It would on Redis. On RabbitMQ 4, the four messages fill the worker's prefetch limit,"
            " so it is sent no more.",
            shows=r"after 0 minutes",
        ),
        Choice(
            "After ten minutes.",
            "The four messages wait in the worker, and fill its prefetch limit. RabbitMQ sends"
            " the fifth only when one of them is acknowledged.",
            shows=r"after 10 minutes",
            right=True,
        ),
        Choice(
            "After forty minutes.",
            "It does have to wait, but a countdown does not occupy a process. All four count down"
            " at the same time.",
            shows=r"after 40 minutes",
        ),
    ],
)

past_the_timeout = Question(
    "The countdown is longer than the consumer timeout. What happens when the timeout passes?",
    [
        Choice(
            "Nothing: RabbitMQ keeps the message until it is due.",
            "RabbitMQ knows nothing about the countdown. The worker takes the message"
            " immediately and holds it, so the timeout applies.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "The worker gets a second copy, and runs both.",
            "On Redis, the worker would get a second copy. RabbitMQ closes the worker's channel"
            " instead, which makes the worker exit.",
            shows=r"attempts: +[2-9]",
        ),
        Choice(
            "The worker exits, and the task stays PENDING.",
            "RabbitMQ closes the worker's channel, and Celery does not recover from that.",
            shows=r"(?s)dies of PreconditionFailed.*backend says: +PENDING",
            right=True,
        ),
        Choice(
            "The task fails with a timeout, and the worker goes on.",
            "The timeout is RabbitMQ's, and RabbitMQ cannot fail a task. It closes the worker's"
            " channel, which makes the worker exit.",
            shows=r"backend says: +FAILURE",
        ),
    ],
)

_HOPS, _NO_LIMIT = "hops of 20 minutes", "no prefetch limit"
_RAISED, _NATIVE = "a consumer timeout of 2 hours", "native delayed delivery"
_ORDERS = {"one order": 1, "four orders": 4}

_SETTINGS = {
    _RAISED: """\
app.conf.task_queues = [
    Queue("celery", queue_arguments={"x-consumer-timeout": 2 * 3600 * 1000})
]
""",
    _NO_LIMIT: "app.conf.worker_prefetch_multiplier = 0\n",
    _NATIVE: """\
app.conf.task_default_queue_type = "quorum"
app.conf.task_default_exchange_type = "topic"
""",
}
_FETCH = """\
@app.task
def fetch(url):
    site.get(url)
"""
_HOPPING_FETCH = """\
@app.task(bind=True)
def fetch(self, url, hops_left=0):
    if hops_left:
        raise self.retry(args=[url, hops_left - 1], countdown=1200)
    site.get(url)
"""


def _wait(way: str, orders: str) -> Experiment:
    code = "from celery import Celery\n"
    if way == _RAISED:
        code += "from kombu import Queue\n"
    code += "from retrylab.crawler import site\n\n"
    code += 'app = Celery(broker="amqp://localhost", backend="redis://localhost")\n'
    code += "".join(lines for name, lines in _SETTINGS.items() if name in way)
    code += f"\n{_HOPPING_FETCH if _HOPS in way else _FETCH}"
    call = "[busy, 2], countdown=1200" if _HOPS in way else "[busy], countdown=3600"
    caller = f"""\
import time

busy = "{OTHER_URL}"
for _ in range({_ORDERS[orders]}):
    fetch.apply_async({call})

sent = time.time()
fetch.delay("{URL}").get(timeout=30)
minutes_late = round((time.time() - sent) / 60)"""
    return Experiment(code, caller, "--skip-delays")


def _harm(run: Run) -> Outcome:
    if run.trace.problem or run.error:
        return Outcome("Did not finish", "open")
    waits = [due for attempt in run.trace.attempts for due in attempt.of(ev.Due)]
    if any(0 < due.consumer_timeout < due.skipped for due in waits):
        return Outcome("The worker would exit", "bad")
    if late := run.names["minutes_late"]:
        return Outcome(f"Others are {late} min late", "bad")
    return Outcome("Others run at once", "good")


ways_to_wait = Explorer(
    toggles={
        "Wait with": [_RAISED, _NO_LIMIT, _HOPS, f"{_HOPS}, and {_NO_LIMIT}", _NATIVE],
        "An hour's wait for": list(_ORDERS),
    },
    experiment=_wait,
    outcome=_harm,
)

LONGEST_WAIT = 4 * 3600
ORDERS_AT_ONCE = 12


def _order(caller: Caller, answers: str, header: Any) -> Order:
    site.script(URL, *answers.split(), retry_after=header)
    return caller.order("crawl", URL)


def _retries_wait_in_the_broker(order: Order) -> None:
    reason = "a retry should wait in RabbitMQ, but it was sent straight to a worker"
    for retry in order.trace.retries:
        require(retry.waits_in_broker or not retry.delay, reason)


def _has_waits(order: Order, due: list[float], leeway: float = 0.5) -> None:
    reason = f"the task should retry, but the backend says {order.stored}"
    require(order.waits, reason)
    for wait, right in zip(order.waits, due, strict=False):
        reason = f"the retry should wait {seconds(right)}, but its countdown was {seconds(wait)}"
        require(right - leeway <= wait <= right + 0.5, reason)


@step
def _long_wait(caller: Caller, header: object, due: float) -> None:
    """Check a retry that is still waiting, since RabbitMQ's clock cannot be skipped."""
    order = _order(caller, "busy ok", header)
    _retries_wait_in_the_broker(order)
    _has_waits(order, [due])
    must.request(order, at_most=1)


def _wait_until_a_date(caller: Caller) -> None:
    order = _order(caller, "busy ok", formatdate(time.time() + 3600, usegmt=True))
    _has_waits(order, [3600], leeway=30)  # some of the hour has passed before the task reads it
    _retries_wait_in_the_broker(order)


@step
def _short_waits(caller: Caller, answers: str, header: object, due: list[float]) -> None:
    order = _order(caller, answers, header)
    _has_waits(order, due, leeway=0.1)
    _retries_wait_in_the_broker(order)
    must.request(order, len(due) + 1, len(due) + 1)
    ending = "SUCCESS 'done'" if answers.endswith("ok") else "FAILURE RateLimited"
    must.begin_with(order.stored, ending)


@step
def _fails_at_once(caller: Caller, answer: str, error: str) -> None:
    order = _order(caller, f"{answer} ok", 120)
    must.begin_with(order.stored, f"FAILURE {error}")
    must.request(order, at_most=1)


def _others_run(caller: Caller) -> None:
    for _ in range(ORDERS_AT_ONCE):
        caller.take(_long_wait("600", 600))
    must.end_in(caller.order("crawl", Page(OTHER_URL).script()), "SUCCESS", "'done'")


def _situation(name: str, *steps: Step) -> Situation:
    return situation(name, *steps, options="--queues pages", most_attempts=4 * ORDERS_AT_ONCE)


# Few situations, since a worker takes a second or more to declare its 28 delay queues.
wait_in_the_broker = Exercise(
    situations=[
        _situation("A wait of one hour", _long_wait("3600", 3600)),
        _situation(
            "Very short waits",
            about("a `Retry-After` of 0.5", _short_waits("busy ok", "0.5", [1])),
            about("a `Retry-After` of 0", _short_waits("busy", "0", [1, 2])),
            about("no `Retry-After`", _short_waits("busy ok", None, [1])),
            about("a `Retry-After` of 1.5", _short_waits("busy ok", "1.5", [1.5])),
        ),
        _situation(
            "Long waits, other errors, and then a healthy order",
            about("a `Retry-After` of a week", _long_wait("604800", LONGEST_WAIT)),
            about("a `Retry-After` that is a date", _wait_until_a_date),
            about("a site that is down", _fails_at_once("down", "SiteDown")),
            about("a page that is gone", _fails_at_once("gone", "NotFound")),
            about("a garbled page", _fails_at_once("garbled", "ValueError")),
            _others_run,
        ),
    ],
)
