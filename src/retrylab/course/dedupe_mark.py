"""The dedupe mark."""

import math
from collections.abc import Sequence

from retrylab.course import _retry_checks as checks
from retrylab.course._explorer_code import GIVE_UP, indented, task_code
from retrylab.course._site import OTHER_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site, story
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation, step
from retrylab.worker.options import SKIP_DELAYS

lesson = Lesson(
    minutes=35,
    show_live="The first timeline: point at the two `SADD` rows, and ask who set the mark.",
    wrong_predictions=(
        "Most expect the retry to fetch, because they picture it resuming at the line that failed."
        " Once the mark has moved to the end, few expect the rival to get past the check."
    ),
    discuss="For which of your tasks is doing the work twice worse than not doing it at all?",
    cut_when_late=(
        "The explorer. Say that a lock must expire, so finished work needs a permanent record too."
    ),
    symptoms={
        "A task retries once, returns `'skipped'`, and its work is never done": (
            "The retry found the dedupe mark that its own first attempt had set.",
            "Mark it, then fetch it",
        ),
        "A job failed once, and resending it does nothing": (
            "Its dedupe mark was set before the work, and nothing removed it.",
            "Mark it, then fetch it",
        ),
        "Two tasks did the same work, despite a check for duplicates": (
            "The mark is set after the work, and the second task checked before then: a race"
            " condition.",
            "Fetch it, then mark it",
        ),
        "A task with a lock repeats work that was finished long ago": (
            "The lock has expired, and nothing else records that the work is done.",
            "Every mark against every trouble",
        ),
    },
    dropped=["explorer"],
)

what_the_retry_does = Question(
    "The site is down for the first request only. How does the task end?",
    [
        Choice(
            "It returns `'fetched'`.",
            "A retry does not resume at the failed request. It starts from the first line, and"
            " finds attempt 1's mark.",
            shows=r"backend says: +SUCCESS 'fetched'",
        ),
        Choice(
            "It returns `'skipped'`.",
            "Attempt 2 starts from the first line, finds the mark that attempt 1 set, and never"
            " requests the page.",
            shows=r"backend says: +SUCCESS 'skipped'",
            right=True,
        ),
        Choice(
            "It fails with `SiteDown`.",
            "Failing would take three bad requests. The task makes only one, because attempt 2"
            " finds attempt 1's mark.",
            shows=r"backend says: +FAILURE",
        ),
    ],
)

what_the_rival_does = Question(
    "The rival is sent while the first task is waiting for the page. What does the rival do?",
    [
        Choice(
            "It fetches the page as well.",
            "Both tasks check with `SISMEMBER` before either of them reaches `SADD`.",
            shows=r"fetch #1: SUCCESS 'fetched'; fetch #2: SUCCESS 'fetched'",
            right=True,
        ),
        Choice(
            "It returns `'skipped'` at once.",
            "The first task did start first, but so far it has only read the set. There is no mark"
            " yet for the rival to find.",
            shows=r"returns 'skipped'",
        ),
        Choice(
            "It returns `None`, without running.",
            "Celery does not notice that two tasks have the same arguments, so the rival runs on"
            " the free process.",
            shows=r"fetch #2: get\(\) returned None",
        ),
    ],
    code="""\
if redis_client.sismember("seen", url):
    return "skipped"
try:
    site.get(url)
...
mark_ok(url)
redis_client.sadd("seen", url)
return "fetched"
""",
)

what_the_claim_does = Question(
    "Attempt 1 finds the site down. A rival arrives while attempt 2 is waiting for the page. What"
    " does the rival do?",
    [
        Choice(
            "It finds no key, and fetches the page.",
            "Attempt 1 has ended, but its key stays in Redis, and the rival finds it.",
            shows=r"(?s)is set to '<id of fetch #2>'.*fetch #2: SUCCESS 'fetched'",
        ),
        Choice(
            "It replaces the key, and fetches the page.",
            "The rival calls `SET` too, but `nx=True` never overwrites a key.",
            shows=r"fetch #2: SUCCESS 'fetched'",
        ),
        Choice(
            "It reads the key, and skips the page.",
            "A retry keeps its task's id, so attempt 2 finds its own id in the key, and the rival"
            " does not.",
            shows=r"fetch #1: SUCCESS 'fetched'; fetch #2: SUCCESS 'skipped'",
            right=True,
        ),
    ],
    code="""\
redis_client.set(f"claim:{url}", self.request.id, nx=True)
if redis_client.get(f"claim:{url}") != self.request.id:
    return "skipped"
try:
    site.get(url)
except SiteDown as err:
    self.retry(exc=err, countdown=60)
""",
)


def _pages_given(answers: Sequence[str]) -> int:
    return sum(answer in must.PAGE_GIVEN for answer in answers)


def _fetch(check: str, before_retry: str = "", after_work: str = "") -> str:
    """Return the body of the explorer's task, with the lines that handle its mark."""
    lines = [
        f"{check}:",
        '    return "skipped"',
        "try:",
        "    site.get(url)",
        "except SiteDown as err:",
        indented(before_retry),
        "    self.retry(exc=err, countdown=60)",
        "mark_ok(url)",
        after_work,
        'return "fetched"',
    ]
    return "\n".join(filter(None, lines))


_SADD_FIRST = 'if not redis_client.sadd("seen", url)'
_SADD_AFTER = 'if redis_client.sismember("seen", url)'
_CLAIM = """\
redis_client.set(f"claim:{url}", self.request.id, nx=True, ex=600)
if redis_client.get(f"claim:{url}") != self.request.id"""

_MARKS = {
    "`SADD` first": _fetch(_SADD_FIRST),
    "`SADD` after the work": _fetch(_SADD_AFTER, after_work='redis_client.sadd("seen", url)'),
    "a claim": _fetch(_CLAIM),
    "`SADD` first, `SREM` to retry": _fetch(
        _SADD_FIRST, before_retry='redis_client.srem("seen", url)'
    ),
}
_SWALLOWED = "a swallowed retry"

_DOWN_ONCE = """\
site.script(url, "down", "ok")
fetch.delay(url)
"""
_A_RIVAL = """\
site.script(url, "hold", "ok")
fetch.delay(url)
site.wait_until_held(url)
fetch.delay(url).get(timeout=10)
site.release(url)
"""
_HALF_AN_HOUR_LATER = """\
fetch.delay(url).get(timeout=10)
fetch.apply_async([url], countdown=1800)
"""
_THE_SAME_ID = """\
first = fetch.delay(url)
settle()
fetch.apply_async([url], task_id=first.id)
"""
# Each trouble's caller, and its worker's options.
_TROUBLES = {
    "down once": (_DOWN_ONCE, SKIP_DELAYS),
    # These share a worker. Each holds a process, and one must stay free for the rivals.
    "a rival": (_A_RIVAL, f"--concurrency {len(_MARKS) + 1}"),
    "a late duplicate": (_HALF_AN_HOUR_LATER, SKIP_DELAYS),
    "the same id twice": (_THE_SAME_ID, ""),
    _SWALLOWED: (_DOWN_ONCE, SKIP_DELAYS),
}


def _experiment(mark: str, trouble: str) -> Experiment:
    head = "@app.task(bind=True, max_retries=2)\ndef fetch(self, url):"
    code = task_code(head, f"{_MARKS[mark]}\n", GIVE_UP if trouble == _SWALLOWED else "")
    caller, options = _TROUBLES[trouble]
    return Experiment(code, f'url = "{URL}"\n{caller}', options)


def _outcome(run: Run) -> Outcome:
    marks, fetches = story.marks(run.trace, URL), _pages_given(story.answers(run.trace, URL))
    if not fetches:
        return Outcome("failed for good" if "failed" in marks else "never fetched", "bad")
    if fetches > 1:
        return Outcome("fetched twice", "open")
    if run.trace.result.value != "'fetched'":
        return Outcome("fetched, wrong result", "bad")
    return Outcome("fetched once", "good")


marks_and_troubles = Explorer(
    toggles={"Mark": list(_MARKS), "Trouble": list(_TROUBLES)},
    experiment=_experiment,
    outcome=_outcome,
    share_workers=True,
)


def _send(caller: Caller, url: str = URL, after: int | None = None) -> None:
    caller["crawl"].apply_async([url], countdown=after)


def _is_fetched_once(order: Order) -> None:
    page = "the page" if order.url == URL else "the other page"
    count = _pages_given(order.answers)
    happened = f"fetched {must.times(count)}" if count else "never fetched"
    reason = f"{page} should be fetched once, but it was {happened}"
    require(count == 1, reason, _tasks_for(order))
    must.mark(order, "ok")


def _tasks_for(order: Order) -> list[str]:
    return [task_id for task_id, sent in order.trace.tasks.items() if order.url in sent.arguments]


def _one_task_fetches(order: Order, skipping: int = 0) -> None:
    """Require that any one task fetches the page and the rest skip, after the first `skipping`."""
    _is_fetched_once(order)
    found = [str(order.trace.backend[task_id]) for task_id in _tasks_for(order)[skipping:]]
    wanted = ["SUCCESS 'fetched'", *["SUCCESS 'skipped'"] * (len(found) - 1)]
    reason = f"the results should be {' and '.join(wanted)}, but they are {' and '.join(found)}"
    require(sorted(found) == wanted, reason, _tasks_for(order))


def _has_retried(order: Order) -> None:
    must.not_mark_failed_while_retrying(order)
    must.not_swallow_a_retry(order)
    must.retry(order)


def _down_once(caller: Caller) -> None:
    _send(caller, Page(URL, "down ok").script())
    _has_retried(order := caller.wait_for_all(URL))
    _one_task_fetches(order)


def _duplicates_after_the_fetch(caller: Caller) -> None:
    _send(caller, Page(URL).script())
    caller.settle()
    _send(caller)
    _send(caller, after=240)
    _one_task_fetches(caller.wait_for_all(URL))


def _duplicate_after_a_year(caller: Caller) -> None:
    caller.order("crawl", Page(URL).script())
    caller.age_keys(365 * 24 * 60 * 60)  # which expires the first task's result too
    later = caller.order("crawl", URL)
    _is_fetched_once(caller.wait_for_all(URL))
    must.end_in(later, "SUCCESS", "'skipped'")


def _rival_in_a_slow_fetch(caller: Caller) -> None:
    _send(caller, Page(URL, "hold ok").script())
    site.wait_until_held(URL)
    _send(caller, after=30)
    # The rival may wait for the held task's lock, so it has to start, and need not finish.
    caller.lab.wait(lambda states: states.attempts > 1 or states.settled(None, math.inf))
    caller.lab.wait(lambda states: states.settled(None, math.inf), seconds=1.5)
    site.release(URL)
    _one_task_fetches(caller.wait_for_all(URL))


def _rival_in_the_countdown(caller: Caller) -> None:
    # Another page keeps the worker busy, so that the rival is in the queue ahead of any retry.
    _send(caller, Page(OTHER_URL, "hold").script())
    site.wait_until_held(OTHER_URL)
    _send(caller, Page(URL, "down ok").script())
    _send(caller)
    site.release(OTHER_URL)
    _has_retried(order := caller.wait_for_all(URL))
    _one_task_fetches(order)
    _is_fetched_once(order.for_url(OTHER_URL))


def _new_tasks_after_an_outage(caller: Caller) -> None:
    caller.order("crawl", Page(OTHER_URL, "down ok").script())
    failed = caller.order("crawl", Page(URL, "down").script())
    _send(caller, Page(URL).script())
    _send(caller, OTHER_URL)
    _has_retried(order := caller.wait_for_all(URL))
    reason = "the URL should be marked failed when the retries run out, but it never was"
    require("failed" in order.marks, reason)
    attempts, last = 1 + len(failed.waits), 1 + checks.allowed_retries(caller["crawl"])
    reason = f"the task should give up on attempt {last}, but it gave up on attempt {attempts}"
    require(attempts == last, reason)
    reason = "a task that is sent after the outage should try again, but it did not fetch the page"
    require(must.was_fetched(order), reason)
    _one_task_fetches(order, skipping=1)
    _one_task_fetches(order.for_url(OTHER_URL))
    with adding_to_reasons("for the task whose retries ran out, "):
        must.fail(failed)


@step
def _with_a_rival(caller: Caller, answers: str) -> None:
    _send(caller, Page(URL, answers).script())
    _one_task_fetches(caller.wait_for_all(URL))


def _giving_up_with_a_rival(caller: Caller) -> None:
    outage = "down " * (1 + checks.allowed_retries(caller["crawl"]))
    _send(caller, Page(URL, f"{outage} ok").script())
    # Left marked failed, a fetched page would be skipped by every task that came to try again.
    if must.was_fetched(order := caller.wait_for_all(URL)):
        _is_fetched_once(order)


fetch_once = Exercise(
    situations=[
        situation("Down once", _down_once),
        situation(
            "Duplicates after the fetch, at once and four minutes later",
            _duplicates_after_the_fetch,
        ),
        situation("A duplicate a year later", _duplicate_after_a_year),
        situation(
            "A rival half a minute into a slow fetch",
            _rival_in_a_slow_fetch,
            options="--concurrency 2",
        ),
        situation("A rival during the countdown", _rival_in_the_countdown),
        situation(
            "New tasks for two pages, after a long outage of one",
            _new_tasks_after_an_outage,
            most_attempts=20,
        ),
        situation("A rival at every step", _with_a_rival("ok"), faults=("rival",)),
        situation("A rival at every step of a retry", _with_a_rival("down ok"), faults=("rival",)),
        situation("A rival at every step of giving up", _giving_up_with_a_rival, faults=("rival",)),
    ],
)
