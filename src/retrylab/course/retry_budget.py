"""The retry budget."""

from collections import Counter

from retrylab.course._explorer_code import fetch_once
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import Step, about, situation, step
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=30,
    show_live="Draw the tree with `max_retries=3`, then change it to 4 and draw it again.",
    wrong_predictions=(
        "After the capstone, people may expect `except MaxRetriesExceededError` to fail here too."
        " For the two calls to `retry`, a likely answer is 7, which misses that every retry makes"
        " both calls again."
    ),
    discuss="Add up the delays of your most important task. How long an outage can it survive?",
    cut_when_late='The jitter plot, and "When the broker is down".',
    symptoms={
        "The code under `except MaxRetriesExceededError` never runs": (
            "`retry` was given `exc=`, so it raises that exception when the retries run out.",
            "When the retries run out",
        ),
        "The retries run out, and a check against `self.max_retries` is never true": (
            "A lower limit was passed to `retry`. `self.max_retries` is still the task's own.",
            "When the retries run out",
        ),
        "A task runs far more often than `max_retries` allows, all under one id": (
            "A broad handler caught `Retry` and retried again, so each attempt sends two messages.",
            "Two calls to retry",
        ),
        "Every retry waits 180 s, although `retry_backoff` is set": (
            "Only `autoretry_for` reads `retry_backoff`. A call to `retry` needs a `countdown`.",
            "Backoff and jitter",
        ),
        "A task with a `retry_policy` fails and is not retried": (
            "`retry_policy` applies to sending the message to the broker, not to running the task.",
            "When the broker is down",
        ),
        "`apply_async` blocks for about 20 s, and logs `Connection to Redis lost`": (
            "The Redis result backend is reconnecting. It has a retry policy of its own, in"
            " `result_backend_transport_options`.",
            "When the broker is down",
        ),
    },
    dropped=("giving-up", "manual-backoff", "who-gives-up"),
)

last_attempt = Question(
    "The site stays down. How does the third attempt end?",
    [
        Choice(
            "The task fails, and the URL is marked failed.",
            "With no retries left, `retry` raised `MaxRetriesExceededError`, which the inner"
            " handler catches.",
            shows=r"(?s)backend says: +FAILURE MaxRetriesExceededError.*bookkeeping .*: failed",
            right=True,
        ),
        Choice(
            "The task fails, and the URL is never marked.",
            "The handler would be skipped if `retry` raised `SiteDown` again. But it raised"
            " `MaxRetriesExceededError`, and the handler marked the URL.",
            shows=r"backend says: +FAILURE SiteDown",
        ),
        Choice(
            "The task sends no retry, and stays in RETRY for ever.",
            "No retry was sent, but the task did not stay in RETRY. `retry` raised"
            " `MaxRetriesExceededError`, so the handler marked the URL, and the worker stored"
            " FAILURE.",
            shows=r"backend says: +RETRY",
        ),
    ],
)

how_many_attempts = Question(
    "The site stays down, and `max_retries` is 3. How many attempts are there?",
    [
        Choice(
            "4 attempts.",
            "`max_retries=3` suggests one attempt and three retries. But each attempt sent two"
            " retries, and Celery keeps no total for a task: 1 + 2 + 4 + 8 = 15.",
            shows=r"^4 attempts",
        ),
        Choice(
            "7 attempts.",
            "Three retries for each of the two calls would make 7. But every retry runs both"
            " calls again, so the attempts double: 1 + 2 + 4 + 8 = 15.",
            shows=r"^7 attempts",
        ),
        Choice(
            "15 attempts.",
            "Every attempt that has retries left sends two more: 1 + 2 + 4 + 8.",
            shows=r"^15 attempts",
            right=True,
        ),
        Choice(
            "It never stops.",
            "The attempts do multiply. But each retry carries a count one higher than the attempt"
            " that sent it, and none is sent beyond a count of 3: 1 + 2 + 4 + 8 = 15.",
            shows=r"^([5-9]\d|\d{3,}) attempts",
        ),
    ],
    code="""\
@app.task(bind=True, max_retries=3)
def fetch(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=30)
        return "done"
    except Exception as err:
        self.retry(exc=err, countdown=30)
""",
)


_CALLS = {
    "`retry()`": "countdown=30",
    "`retry(exc=err)`": "exc=err, countdown=30",
    "`retry(exc=err, max_retries=1)`": "exc=err, countdown=30, max_retries=1",
}
_COUNT_FIRST = "check the count first"

_CATCHES = """\
from celery.exceptions import MaxRetriesExceededError
from retrylab.crawler import SiteDown, mark_failed, site

@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        try:
            self.retry({arguments})
        {clause}:
            mark_failed(url)
            raise
"""

_COUNTS = """\
from retrylab.crawler import SiteDown, mark_failed, site

@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
            raise
        self.retry({arguments})
"""


def _run_out(way: str, call: str) -> Experiment:
    template = _COUNTS if way == _COUNT_FIRST else _CATCHES
    code = template.format(clause=way.strip("`"), arguments=_CALLS[call])
    return Experiment(code, fetch_once("down"), "--skip-delays")


def _how_it_gave_up(run: Run) -> Outcome:
    if story.marks(run.trace, URL) == ["failed"]:
        return Outcome("Marked failed", "good")
    return Outcome("Never marked", "bad")


ways_to_give_up = Explorer(
    toggles={
        "How it gives up": ["`except MaxRetriesExceededError`", "`except SiteDown`", _COUNT_FIRST],
        "The call": list(_CALLS),
    },
    experiment=_run_out,
    outcome=_how_it_gave_up,
)

_DELAYS = (30, 60, 120, 240, 300)


def _keeps_to_the_schedule(run: Run) -> None:
    failures: Counter[str] = Counter()
    for attempt in run.trace.attempts:
        answers = [request.answer for request in attempt.of(story.Requested)]
        sent, ids = attempt.retries_sent, [attempt.message.task_id]
        reason = "a page that is gone should not be retried, but the task retried it"
        require(not ("gone" in answers and sent), reason, ids)
        if "down" not in answers or not attempt.of(ev.Finished):
            continue
        failures[attempt.message.task_id] += 1
        number = failures[attempt.message.task_id]
        if number > len(_DELAYS):
            reason = "the task should give up after five retries, but it sent a sixth"
            require(not sent, reason, ids)
            continue
        reason = f"the site was down, so attempt {number} should send a retry, but it sent none"
        require(sent, reason, ids)
        wait, due = sent[0].delay, _DELAYS[number - 1]
        reason = f"retry {number} should wait {due} s, but it waited {wait:g} s"
        require(abs(wait - due) < 1, reason, ids)  # an `eta` is measured, and so a little short


def _marks_ok_only_once_fetched(caller: Caller) -> None:
    fetched = set()
    for event in caller.wait_for_all(URL).trace.of(story.AboutUrl):
        if isinstance(event, story.Requested) and event.answer == "ok":
            fetched.add(event.url)
        elif isinstance(event, story.Marked) and event.status == "ok":
            reason = "the page should be fetched first, but the URL was marked ok before that"
            require(event.url in fetched, reason)


def _gave_up(order: Order, requests: int) -> None:
    must.request(order, requests, requests)
    must.give_up(order)


@step
def _succeeds(caller: Caller, answers: str) -> None:
    must.succeed(caller.order("crawl", Page(URL, answers).script()))


@step
def _gives_up(caller: Caller, answers: str, requests: int) -> None:
    _gave_up(caller.order("crawl", Page(URL, answers).script()), requests)


def _busy_site(caller: Caller) -> None:
    order = caller.order("crawl", Page(URL, "busy ok").script())
    if must.was_fetched(order):  # no promise says whether to retry this one
        must.succeed(order)


def _two_pages_at_once(caller: Caller) -> None:
    requests = {Page(URL, "down").script(): 6, Page(OTHER_URL, "down gone").script(): 2}
    sent = {url: caller["crawl"].delay(url) for url in requests}
    for url, result in sent.items():
        with adding_to_reasons(f"for {short_url(url)}, "):
            _gave_up(caller.wait_for(url, result.id), requests[url])


def _situation(name: str, *steps: Step) -> Situation:
    return situation(
        name,
        *steps,
        _marks_ok_only_once_fetched,
        promises=[must.not_mark_failed_while_retrying, must.not_swallow_a_retry],
        causes=[must.send_one_retry_at_a_time, _keeps_to_the_schedule],
        most_attempts=20,
    )


spend_it_well = Exercise(
    situations=[
        _situation("A healthy site", _succeeds("ok")),
        _situation("Down once", _succeeds("down ok")),
        _situation("A site that is back for the sixth attempt", _succeeds("down " * 5 + "ok")),
        _situation("A site that stays down", _gives_up("down", requests=6)),
        _situation("A page that is gone", _gives_up("gone", requests=1)),
        _situation("A busy site", _busy_site),
        _situation(
            "Two pages at once, and one of them again later",
            _two_pages_at_once,
            about(f"the later crawl of {short_url(URL)}", _succeeds("down ok")),
        ),
    ],
)
