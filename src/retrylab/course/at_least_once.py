"""At least once."""

import functools

from retrylab.course._explorer_code import GUARD, task_code
from retrylab.course._site import BUSY_URL, GONE_URL, OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site, status, story
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation, step

lesson = Lesson(
    minutes=40,
    show_live="In the explorer, turn on both settings, then choose eight kills in a row.",
    wrong_predictions=(
        "Most expect Celery to notice that it already holds a message with that id. Nearly all"
        " expect that `acks_late` alone reruns a task whose process was killed."
    ),
    discuss="For each of your tasks, which is worse: to be lost, or to run twice?",
    cut_when_late='"Rejecting a message", and the replay.',
    symptoms={
        "A task with a long `countdown` ran twice or more, and the log shows no retry": (
            "On Redis, it waited longer than the `visibility_timeout`, and was delivered again.",
            "The visibility timeout",
        ),
        "A task ran twice, though its countdown and its run are each under the timeout": (
            "On Redis, the countdown, the wait for a free process and, with `acks_late`, the run"
            " all count towards the `visibility_timeout`.",
            "The clock starts when the worker takes the message",
        ),
        "A long task with `acks_late` starts again before it has finished": (
            "On Redis, its message stayed unacknowledged for longer than the `visibility_timeout`.",
            "The clock starts when the worker takes the message",
        ),
        "`WorkerLostError` and `Worker exited prematurely: signal 9 (SIGKILL)`": (
            "The pool process was killed. To run the task again, you need both `acks_late` and"
            " `reject_on_worker_lost`, or Celery 5.7's `retry_on_worker_lost`.",
            "A process that dies",
        ),
        "One task kills a worker's process again and again, despite `max_retries`": (
            "`reject_on_worker_lost` puts the same message back, so its count of retries stays 0.",
            "A process that dies",
        ),
        "A task raises `Reject(requeue=True)`, and never runs again": (
            "Without `acks_late`, its message was acknowledged as the task started.",
            "Rejecting a message",
        ),
        "An order was billed twice, though the task checks first": (
            "A second copy, or a kill, came between the check and the change.",
            "Safe to repeat",
        ),
    },
    dropped=("overdue",),
)

long_countdown = Question(
    "The countdown is two and a half hours, and the worker stays healthy. How many times does"
    " `fetch` run?",
    [
        Choice(
            "Once.",
            "You sent it once, and the worker never died. But the worker held the message"
            " unacknowledged, so it was put back on the queue after each hour. The worker does"
            " not compare task ids, and ran all three copies.",
            shows=r"attempts: +1\n",
        ),
        Choice(
            "Twice.",
            "The message was put back on the queue after one hour. But that copy had to wait too,"
            " and was put back after the second hour. The worker ran all three.",
            shows=r"attempts: +2\n",
        ),
        Choice(
            "Three times.",
            "The waiting message was put back on the queue after each hour, and the worker ran"
            " every copy.",
            shows=r"attempts: +3\n",
            right=True,
        ),
        Choice(
            "Never.",
            "A timeout sounds as if it discards the message. In fact it puts the message back on"
            " the queue. That happened after each hour, and the worker ran all three copies.",
            shows=r"attempts: +0\n",
        ),
    ],
)

running_at_the_hour = Question(
    "`fetch` starts just before the hour is up, and is still running during the scan. How many"
    " times does it run?",
    [
        Choice(
            "Once.",
            "Its message was acknowledged when it started, so the scan found nothing to put back.",
            shows=r"runs: 1\b",
            right=True,
        ),
        Choice(
            "Twice.",
            "The task did run past the hour. But a scan puts back only unacknowledged messages,"
            " and `fetch`'s was acknowledged when it started.",
            shows=r"runs: 2\b",
        ),
    ],
    code="""\
@app.task
def fetch(url):
    site.get(url)
    return "done"
""",
)

killed = Question(
    "The task's process is killed during its first run. What happens?",
    [
        Choice(
            "The same message is delivered again.",
            "With `acks_late`, the message had not been acknowledged when the process died. But"
            " the worker's main process survived. It acknowledged the message, and stored"
            " FAILURE.",
            shows=r"delivery 2",
        ),
        Choice(
            "Celery retries it, up to `max_retries` times.",
            "A retry is sent by the task's own process, and that process was dead. The main"
            " process acknowledged the message, and stored FAILURE.",
            shows=r"attempt 2",
        ),
        Choice(
            "The task fails, and does not run again.",
            "The main process counted the kill as the end of the task, and acknowledged the"
            " message.",
            shows=r"attempts: +1\n.*\nbackend says: +FAILURE WorkerLostError",
            right=True,
        ),
        Choice(
            "The task stays PENDING for ever.",
            "The dead process could not store a result. But the main process survived, and stored"
            " FAILURE for it.",
            shows=r"backend says: +PENDING",
        ),
    ],
    code="""\
@app.task(acks_late=True, max_retries=3)
def careful_fetch(url):  # for the next sections
    site.get(url)
    return "done"
""",
)

check_then_change = Question(
    "Can a kill, or a second copy, make this task bill an order twice?",
    [
        Choice(
            "Neither can.",
            "The note stops some second runs, but each fault gets past it if it comes at the"
            " right line. Find those lines below.",
            shows=r"held in",
        ),
        Choice(
            "Only a kill can.",
            "A kill can, and so can a second copy that comes at the right line. Find that line"
            " below.",
            shows=r"(?s)\A(?!.*a second copy ran).*was killed",
        ),
        Choice(
            "Only a second copy can.",
            "A second copy can, and so can a kill that comes at the right line. Find that line"
            " below.",
            shows=r"(?s)\A(?!.*was killed).*a second copy ran",
        ),
        Choice(
            "Both can.",
            "Each fault has to come at the right line. Find those lines below.",
            shows=r"(?s)\A(?=.*was killed).*a second copy ran",
            right=True,
        ),
    ],
    code="""\
@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def bill(self, url):
    note = f"billed:{self.request.id}"
    site.get(url)
    if not redis_client.exists(note):
        redis_client.incr("total")
        redis_client.set(note, 1)
    return "done"
""",
)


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
        "The task has": ["`acks_late=False`", "`acks_late=True`"],
        "When the process is lost": [
            "`reject_on_worker_lost=False`",
            "`reject_on_worker_lost=True`",
        ],
        "How often the process dies": list(_KILLS),
    },
    experiment=_kill,
    outcome=_after_the_kill,
)


_BROAD_HANDLER = 'except Exception:\n    return "gave up"\n'
# What each gives the decorator, and the clauses that it puts around the body.
_REJECTING_TASKS = {
    "`acks_late`": ("acks_late=True", ""),
    "no `acks_late`": ("acks_late=False", ""),
    "`acks_late`, `except Exception`": ("acks_late=True", _BROAD_HANDLER),
    "`acks_late`, `Retry` guard": (
        "acks_late=True",
        f"except Retry:\n    raise\n{_BROAD_HANDLER}",
    ),
    "`acks_late`, `TaskPredicate` guard": ("acks_late=True", GUARD + _BROAD_HANDLER),
    "`acks_late`, autoretry on `Exception`": (
        "acks_late=True, autoretry_for=(Exception,)",
        "",
    ),
}

_THREE_PAGES = """\
first, a, b = (f"https://example.com/{page}" for page in ("first", "a", "b"))
site.script(first, "hold")  # until a and b are both on the queue
site.script(a, "down", "ok")
fetch.delay(first)
site.wait_until_held(first)
fetch.delay(a)
fetch.delay(b)
site.release(first)"""


def _reject(task: str) -> Experiment:
    options, handlers = _REJECTING_TASKS[task]
    body = """\
try:
    site.get(url)
except SiteDown:
    raise Reject(requeue=True)
return "done"
"""
    code = task_code(f"@app.task({options})\ndef fetch(url):", body, handlers)
    # A worker that took b early would run it first, wherever a was put.
    return Experiment(code, _THREE_PAGES, "--prefetch-multiplier 1 --skip-delays")


def _after_the_reject(run: Run) -> Outcome:
    attempt = run.trace.attempts[1]
    if attempt.ending and attempt.ending.how == "returned":
        return Outcome("Swallowed", "bad")
    if attempt.retries_sent:
        return Outcome("Not put back: uses up a retry", "bad")
    asked = [request.url for request in run.trace.of(story.Requested)]
    if asked.count(URL) == 1:
        return Outcome(f"Lost, and {run.trace.backend[attempt.message.task_id]}", "bad")
    return Outcome("Put back, behind b" if asked[-1] == URL else "Put back, ahead of b", "good")


rejecting = Explorer(
    toggles={"The task has": list(_REJECTING_TASKS)},
    experiment=_reject,
    outcome=_after_the_reject,
)


def _is_billed(caller: Caller, pages: int) -> None:
    billed = caller["pages_billed"]()
    due = f"{counted(pages, 'order')} should be billed" if pages else "nothing should be billed"
    require(str(billed) == str(pages), f"{due}, but `pages_billed()` returned {billed}")


def _is_done(caller: Caller, order: Order, pages: int = 1) -> None:
    """Require that the page is fetched and billed, and that each task sent for it is done."""
    must.fetch(order)
    _is_billed(caller, pages)
    must.mark(order, "ok")
    for stored in order.results:
        must.begin_with(stored, "SUCCESS 'done'")


@step
def _one_order(caller: Caller, answers: str) -> None:
    caller["crawl"].delay(Page(URL, answers).script())
    _is_done(caller, caller.wait_for_all(URL))


def _four_deliveries(caller: Caller) -> None:
    first = caller.order("crawl", Page(URL).script())
    # To a worker, this is what a redelivery is: the same task id, with the same count.
    for countdown in (None, 60, 3000):  # one more than the runs that an order is allowed
        caller["crawl"].apply_async([URL], task_id=first.task_id, countdown=countdown)
    _is_done(caller, caller.wait_for_all(URL))


def _five_orders(caller: Caller) -> None:
    Page(URL).script()
    for _ in range(3):
        caller.order("crawl", URL)
    for url in (URL, OTHER_URL):
        caller["crawl"].delay(url)
    _is_done(caller, order := caller.wait_for_all(URL), pages=5)
    must.mark(order.for_url(OTHER_URL), "ok")


def _page_that_always_kills(caller: Caller) -> None:
    order = caller.order("crawl", Page(URL, "kill").script())
    asked = site.requests(URL)
    reason = f"the page should be requested 3 times, but it was requested {must.times(asked)}"
    require(asked == 3, reason)
    require(status(URL) == "failed", "the URL should then be marked failed, but it was not")
    _is_billed(caller, 0)
    reason = f"the task should end in FAILURE, but the backend says {order.stored}"
    require(must.is_failure(order.stored), reason)
    _is_done(caller, caller.order("crawl", Page(URL).script()))


def _refused_pages(caller: Caller) -> None:
    for page in (Page(URL, "down"), Page(GONE_URL, "gone"), Page(BUSY_URL, "busy")):
        caller["crawl"].delay(page.script())
    caller.settle()
    _is_billed(caller, 0)


# After a kill, a repair may rightly wait for a lock to expire.
_situation = functools.partial(situation, time_limit=None, most_attempts=24)

safe_to_repeat = Exercise(
    situations=[
        _situation("Killed twice", _one_order("kill kill ok")),
        _situation("Delivered four times, over fifty minutes", _four_deliveries),
        _situation("Five orders for two pages", _five_orders),
        _situation(
            "A page that always kills, and a later order", _page_that_always_kills, most_attempts=10
        ),
        _situation("Pages that the site refuses", _refused_pages, most_attempts=30),
        _situation("A kill at every step", _one_order("ok"), faults=("kill",)),
        _situation(
            "A second copy at every step", _one_order("ok"), faults=("duplicate",), most_attempts=40
        ),
    ],
)
