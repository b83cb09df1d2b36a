"""The retry budget."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation, first_broken
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=20,
    show_live="Draw the tree with `max_retries=3`, then change it to 4 and draw it again.",
    wrong_predictions=(
        "Those who took the capstone may distrust `except MaxRetriesExceededError` even where"
        " it works. For the two calls to `retry`, a likely answer is 7, which misses that they"
        " compound."
    ),
    discuss="How long an outage does your most important task outlast? Add up its delays.",
    cut_when_late='The jitter plot, and "When the broker is down".',
    symptoms={
        "The code under `except MaxRetriesExceededError` never runs": (
            "`retry` was given `exc=`, so it raises that exception when the retries run out."
        ),
        "The retries run out, and a check against `self.max_retries` never fires": (
            "A lower limit was passed to `retry`. `self.max_retries` is still the task's own."
        ),
        "A task runs far more often than `max_retries` allows, all under one id": (
            "A broad handler caught `Retry` and retried again, so each attempt sends two messages."
        ),
        "Every retry waits 180 s, although `retry_backoff` is set": (
            "Only `autoretry_for` reads `retry_backoff`. A call to `retry` needs a `countdown`."
        ),
        "A task with a `retry_policy` fails and is not retried": (
            "`retry_policy` governs sending the message to the broker, not running the task."
        ),
        "`apply_async` blocks for about 20 s, and logs `Connection to Redis lost`": (
            "The Redis result backend is reconnecting. It has a retry policy of its own, in"
            " `result_backend_transport_options`."
        ),
    },
    dropped=("giving-up", "manual-backoff", "who-gives-up"),
)

last_attempt = Question(
    "The site stays down. How does the third attempt end?",
    [
        Choice(
            "The URL is marked failed, and the task fails with `MaxRetriesExceededError`.",
            "This code is fine. `retry` was given no `exc`, so it raises what the handler expects.",
            shows=r"(?s)backend says: +FAILURE MaxRetriesExceededError.*bookkeeping .*: failed",
            right=True,
        ),
        Choice(
            "The task fails with `SiteDown`, and the URL is never marked.",
            "That happens when `retry` is given `exc=err`. Here it is not.",
            shows=r"backend says: +FAILURE SiteDown",
        ),
        Choice(
            "It sends nothing, and the task stays in RETRY for ever.",
            "An attempt that cannot retry still has to end, and the worker stores how it did.",
            shows=r"backend says: +RETRY",
        ),
    ],
)

how_many_attempts = Question(
    "The site stays down, and `max_retries` is 3. How many attempts are there?",
    [
        Choice(
            "4: the first, and three retries.",
            "That needs something to count the retries of a task id. Nothing does: each message"
            " carries its own count.",
            shows=r"^4 attempts",
        ),
        Choice(
            "7: the first, and three retries for each of the two calls.",
            "Both calls do send a message. But each of those messages runs both calls again.",
            shows=r"^7 attempts",
        ),
        Choice(
            "15: they double each time.",
            "Every attempt with retries left sends two more: 1 + 2 + 4 + 8.",
            shows=r"^15 attempts",
            right=True,
        ),
        Choice(
            "It never stops.",
            "Each message's count is one more than its sender's, so every branch reaches the"
            " limit.",
            shows=r"^([5-9]\d|\d{3,}) attempts",
        ),
    ],
)

URL = "https://example.com/a"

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
    return Experiment(
        template.format(clause=way.strip("`"), arguments=_CALLS[call]),
        f'url = "{URL}"\nsite.script(url, "down")\nfetch.delay(url)',
        "--skip-delays",
    )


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

OTHER_URL = "https://example.com/b"
_DELAYS = (30, 60, 120, 240, 300)


def _crawl(*answers: str, url: str = URL) -> str:
    return f"site.script({url!r}, *{answers!r})\ncrawl.delay({url!r})\n"


def _keeps_to_the_schedule(run: Run) -> str | None:
    failures: Counter[str] = Counter()
    for attempt in run.trace.attempts:
        answers = [request.answer for request in attempt.of(story.Requested)]
        sent = attempt.retries_sent
        if "gone" in answers and sent:
            return "it retried a page that is gone"
        if "down" not in answers or not attempt.of(ev.Finished):
            continue
        failures[attempt.message.task_id] += 1
        number = failures[attempt.message.task_id]
        if number > len(_DELAYS):
            if sent:
                return "it retried a sixth time"
        elif not sent:
            return f"attempt {number} sent no retry"
        # A delay given as `eta` is measured, and so a little short.
        elif abs(sent[0].delay - (expected := _DELAYS[number - 1])) >= 1:
            return f"retry {number} waits {sent[0].delay:g} s, and should wait {expected} s"
    return None


def _ok_only_once_fetched(run: Run) -> str | None:
    fetched = set()
    for event in run.trace.of(story.AboutUrl):
        if isinstance(event, story.Requested) and event.answer == "ok":
            fetched.add(event.url)
        elif isinstance(event, story.Marked) and event.status == "ok" and event.url not in fetched:
            return "the URL was marked ok before its page was fetched"
    return None


_DONE = [must.fetched(URL), must.marked(URL, "ok"), must.result_is("SUCCESS", "'done'")]


def _gives_up(requests: int, url: str = URL) -> list[Promise]:
    return [
        must.requested(url, at_least=requests, at_most=requests),
        must.marked(url, "failed"),
        must.gave_up("'gave up'"),
    ]


def _done_if_fetched(run: Run) -> str | None:
    return None if must.fetched(URL)(run) else first_broken(_DONE, run)


def _order(index: int, name: str, promises: Sequence[Promise]) -> Promise:
    """Promises about one of the tasks that the caller sent."""

    def promise(run: Run) -> str | None:
        orders = [id_ for id_, sent in run.trace.tasks.items() if sent.strand == ev.CALLER]
        if index >= len(orders):
            return f"for {name}, no task was sent to the queue"
        broken = first_broken(promises, replace(run, trace=run.trace.about([orders[index]])))
        return broken and f"for {name}, {broken}"

    return promise


def _situation(name: str, caller: str, promises: Sequence[Promise]) -> Situation:
    return Situation(
        name,
        caller,
        [must.not_failed_while_retrying, must.no_retry_swallowed, *promises, _ok_only_once_fetched],
        causes=[must.one_retry_at_a_time, _keeps_to_the_schedule],
        most_attempts=20,
    )


spend_it_well = Exercise(
    situations=[
        _situation("A healthy site", _crawl("ok"), _DONE),
        _situation("One failure", _crawl("down", "ok"), _DONE),
        _situation("A site that is back for the sixth attempt", _crawl(*["down"] * 5, "ok"), _DONE),
        _situation("A site that stays down", _crawl("down"), _gives_up(6)),
        _situation("A page that is gone", _crawl("gone"), _gives_up(1)),
        # No promise says whether to retry this one.
        _situation("A busy site", _crawl("busy", "ok"), [_done_if_fetched]),
        _situation(
            "Two pages at once, and one of them again later",
            _crawl("down")
            + _crawl("down", "gone", url=OTHER_URL)
            + "settle()\n"
            + _crawl("down", "ok"),
            [
                _order(0, story.short_url(URL), _gives_up(6)),
                _order(1, story.short_url(OTHER_URL), _gives_up(2, OTHER_URL)),
                _order(2, f"the later crawl of {story.short_url(URL)}", _DONE),
            ],
        ),
    ],
)
