"""On RabbitMQ."""

import itertools
from collections.abc import Sequence

from retrylab.course._site import OTHER_URL, THIRD_URL, URL, Page
from retrylab.course._waits import waits_after_requests
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.draw.names import counted, seconds
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation
from retrylab.limits import ATTEMPTS_PER_TASK
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        'The countdown in "The consumer timeout": read the last line of the timeline aloud. Have'
        " everyone run the first `%%worker` cell beforehand, since it may have to fetch RabbitMQ."
    ),
    wrong_predictions=(
        "People who remember Redis will predict that the long countdown runs twice, and not"
        " that the worker exits. Many also assume that `rpc://` stores results, as other"
        " backends do."
    ),
    discuss="What is the longest countdown that your code can ask for, and who chooses it?",
    cut_when_late="The swallowed retry, and the section on `rpc://` if nobody uses it.",
    symptoms={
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
        "You raised `x-consumer-timeout`, and the old timeout still applies": (
            "A queue's arguments are set when it is created, and do not change.",
            "Waiting for hours",
        ),
        "On a quorum queue, a long countdown still stops the worker": (
            "Native delayed delivery needs Celery 5.5, and an exchange that is not direct.",
            "Waiting for hours",
        ),
        "On RabbitMQ, a task with `acks_late` ran twice, and no worker died": (
            "The worker lost its connection, so the message went back on the queue.",
            "A worker that is killed",
        ),
        "With `rpc://`, a task that has finished is PENDING": (
            "The result is a single message, for the thread that sent the task. Either you are"
            " asking from another thread or process, or `get()` has already taken it.",
            "Results by `rpc://`",
        ),
    },
)

swallowed = Question(
    "The site is down once, and `except Exception` catches `Retry`. What happens on RabbitMQ?",
    [
        Choice(
            "The retry runs, and the result stays `'gave up'`.",
            "`retry` sends its message before it raises `Retry`, whatever the broker. The"
            " backend then keeps the first SUCCESS.",
            shows=r"attempts: +2\n.*\nbackend says: +SUCCESS 'gave up'",
            right=True,
        ),
        Choice(
            "The retry never runs, and the result is `'gave up'`.",
            "The task did succeed, but the retry had already been sent. A broker knows nothing"
            " about task states, so it delivers the retry anyway.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "The retry runs, and its `'done'` replaces `'gave up'`.",
            "The retry does return `'done'`. But the result backend is still Redis, which does"
            " not overwrite a SUCCESS.",
            shows=r"backend says: +SUCCESS 'done'",
        ),
    ],
    code="""\
def swallowing_fetch(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            raise self.retry(exc=err, countdown=60)
        return "done"
    except Exception:
        return "gave up"
""",
)

killed_worker = Question(
    "The task has `acks_late=True`, and its whole worker is killed. When does `new` run it?",
    [
        Choice(
            "Never, without `reject_on_worker_lost`.",
            "`reject_on_worker_lost` matters when only a child process dies. Here the main process"
            " died too, so nothing acknowledged the message, and RabbitMQ put it back.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "After a timeout.",
            "Redis needs a timeout, because it cannot tell that a worker has died. RabbitMQ sees"
            " the worker's connection close, and does not wait.",
            shows=r"timeout",
        ),
        Choice(
            "At once.",
            "The worker's connection closes, so RabbitMQ puts its unacknowledged messages back"
            " on the queue.",
            shows=r"connection has closed.*\n.*new +careful_fetch, attempt 1 again",
            right=True,
        ),
    ],
    code="""\
@app.task(acks_late=True)
def careful_fetch(url):
    site.get(url)
    return "done"
""",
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

who_can_read = Question(
    "The task succeeds, and the next cell reads its state three times: once before `get()`, and"
    " twice after it. Which reads see SUCCESS?",
    [
        Choice(
            "All three.",
            "With Redis all three would see it, because Redis stores a result under the task's id."
            " `rpc://` sends it as one message, to the thread that sent the task.",
            shows=r"thread: +SUCCESS\n.*SUCCESS\n.*SUCCESS",
        ),
        Choice(
            "Only the second, from the caller's own handle.",
            "The result is one message, for the thread that sent the task. `get()` takes it, and"
            " only that handle remembers it.",
            shows=r"thread: +PENDING\n.*SUCCESS\n.*PENDING",
            right=True,
        ),
        Choice(
            "The last two, in the thread that sent the task.",
            "The result does go to the thread that sent the task. But `get()` takes the message off"
            " the queue, so a new handle finds nothing.",
            shows=r"thread: +PENDING\n.*SUCCESS\n.*SUCCESS",
        ),
        Choice(
            "Only the first, in the other thread.",
            "The result can be read only once, but not by another thread. Each thread has its"
            " own reply queue, and the result went to the sender's.",
            shows=r"thread: +SUCCESS\n.*PENDING\n.*PENDING",
        ),
    ],
    code="""\
app = Celery(broker="amqp://localhost", backend="rpc://")
...
def state_of(task_id):
    return app.AsyncResult(task_id).state""",
)


_WAITS = {"2.5 hours": 9000, "4 hours": 14400}
_ONE_COUNTDOWN, _HOPS = "one countdown", "hops of 20 minutes"
_RAISED = "one countdown, with the timeout raised to 3 hours"

_FETCH = """\
@app.task
def fetch(url):
    site.get(url)
    return "done"
"""
_HOPPING_FETCH = """\
@app.task(bind=True, max_retries=None)
def fetch(self, url, wait=0):
    if wait > 0:
        hop = min(wait, 20 * 60)
        raise self.retry(args=[url], kwargs={"wait": wait - hop}, countdown=hop)
    site.get(url)
    return "done"
"""


def _wait(way: str, wait: str) -> Experiment:
    imports = "from celery import Celery\n"
    settings = 'app = Celery(broker="amqp://localhost", backend="redis://localhost")\n'
    task, send = _FETCH, f"fetch.apply_async([url], countdown={_WAITS[wait]})"
    if way == _RAISED:
        imports += "from kombu import Queue\n"
        settings += (
            "app.conf.task_queues = [\n"
            '    Queue("celery", queue_arguments={"x-consumer-timeout": 3 * 3600 * 1000})\n'
            "]\n"
        )
    if way == _HOPS:
        task, send = _HOPPING_FETCH, f"fetch.delay(url, wait={_WAITS[wait]})"
    code = f"{imports}from retrylab.crawler import site\n\n{settings}\n{task}"
    return Experiment(code, f'url = "{URL}"\n{send}', "--skip-delays")


def _after_the_wait(run: Run) -> Outcome:
    waits = [due for attempt in run.trace.attempts for due in attempt.of(ev.Due)]
    if any(0 < due.consumer_timeout < due.skipped for due in waits):
        return Outcome("Would stop the worker", "bad")
    requests = len(story.answers(run.trace, URL))
    fetched = "Fetched once" if requests == 1 else f"Fetched {requests} times"
    if hops := len(run.trace.retries):
        return Outcome(f"{fetched}, after {counted(hops, 'hop')}", "good")
    return Outcome(fetched, "good")


long_waits = Explorer(
    toggles={"Wait with": [_ONE_COUNTDOWN, _RAISED, _HOPS], "For": list(_WAITS)},
    experiment=_wait,
    outcome=_after_the_wait,
)

LONGEST_COUNTDOWN = 20 * 60
LONG_ENOUGH = 15 * 60  # hops this long fit two waits of four hours into MOST_ATTEMPTS
MOST_ATTEMPTS = ATTEMPTS_PER_TASK - 1  # so that the grader stops an order before the lab does
MOST_LATENESS = 60


def _hops_fit(run: Run) -> None:
    if not (sent := max(run.trace.of(ev.Published), key=lambda each: each.delay, default=None)):
        return
    longest = seconds(round(sent.delay))
    reason = f"no countdown should be over 20 minutes, but one was {longest}"
    require(sent.delay <= LONGEST_COUNTDOWN, reason, [sent.task_id])
    reason = (
        f"the grader stops after {MOST_ATTEMPTS} attempts, so a hop should last 15 minutes or more,"
        f" but the longest was {longest}"
    )
    require(len(run.trace.attempts) <= MOST_ATTEMPTS or sent.delay >= LONG_ENOUGH, reason)


def _times_of_requests(order: Order) -> list[float]:
    """Return the time of each request, with the skips included."""
    times, skipped = [], 0.0
    for attempt in order.trace.attempts:
        skipped += sum(due.skipped for due in attempt.of(ev.Due))
        times += [request.at + skipped for request in attempt.of(story.Requested)]
    return times


def _check_order(order: Order, page: Page, requests: int, ending: str) -> None:
    waits, asked = waits_after_requests(order), page.retry_after
    times = itertools.pairwise(_times_of_requests(order)[:requests])
    for wait, (earlier, later) in zip(waits, times, strict=False):
        reason = f"after a 429 the task should wait {seconds(asked)}, but it waited {seconds(wait)}"
        # A task that reads the clock takes the time that its hops ran for off its countdowns.
        require(asked <= max(wait, round(later - earlier)), reason)
        require(wait <= asked + MOST_LATENESS, reason)
    reason = (
        f"the order should ask the site {must.times(requests)}, but it asked"
        f" {must.times(len(waits))}, and ended in {str(order.stored).partition(':')[0]}"
    )
    require(len(waits) == requests, reason)
    reason = f"the order should end at its last request, but it waited {seconds(waits[-1])} more"
    require(not waits[-1], reason)
    reason = f"the order should end in {ending}, but the backend says {order.stored}"
    require(str(order.stored).startswith(ending), reason)


def _situation(name: str, *rounds: Sequence[tuple[Page, int, str]]) -> Situation:
    """Return a situation that crawls each round's pages side by side.

    Each page comes with the number of requests that it should get, and the start of its result.
    """

    def crawl(caller: Caller) -> None:
        for orders in rounds:
            urls = [page.script() for page, _, _ in orders]
            sent = [caller["crawl"].delay(url) for url in urls]
            for url, result, expected in zip(urls, sent, orders, strict=True):
                _check_order(caller.wait_for(url, result.id), *expected)

    return situation(name, crawl, most_attempts=MOST_ATTEMPTS, causes=[_hops_fit])


_DONE, _REFUSED = "SUCCESS 'done'", "FAILURE RateLimited"

wait_in_hops = Exercise(
    situations=[
        _situation("Two waits of 90 minutes", [(Page(URL, "busy busy ok", 5400), 3, _DONE)]),
        _situation(
            "Two pages at once, with waits of 90 seconds and 25 minutes",
            [(Page(URL, "busy ok", 90), 2, _DONE), (Page(OTHER_URL, "busy ok", 1500), 2, _DONE)],
        ),
        _situation(
            "A page that is always busy, and a later order",
            [(Page(URL, "busy", 1300), 3, _REFUSED)],
            [(Page(URL, "busy ok", 2400), 2, _DONE)],
        ),
        _situation("Two waits of four hours", [(Page(URL, "busy", 4 * 3600), 3, _REFUSED)]),
        _situation(
            "Four orders at once for one page", [(Page(URL, "busy", 1300), 3, _REFUSED)] * 4
        ),
        _situation(
            "Other errors",
            [
                (Page(URL, "down ok"), 1, "FAILURE SiteDown"),
                (Page(OTHER_URL, "busy gone", 1300), 2, "FAILURE NotFound"),
                (Page(THIRD_URL, "garbled ok"), 1, "FAILURE ValueError"),
            ],
            [(Page(URL, "busy busy down", 90), 3, "FAILURE SiteDown")],
        ),
    ],
)
