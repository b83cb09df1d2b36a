"""The dedupe mark."""

import math

from retrylab.course._assemble import indented, with_imports
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.testing.lab import current_lab
from retrylab.worker.options import SKIP_DELAYS

lesson = Lesson(
    minutes=20,
    show_live="The first timeline: point at the two `SADD` rows, and ask who set the mark.",
    wrong_predictions=(
        "Most expect the retry to fetch, because they picture it resuming at the line that failed."
        " Once the mark has moved to the end, few expect the rival to get past the check."
    ),
    discuss="For which of your tasks is doing the work twice worse than not doing it at all?",
    cut_when_late="The explorer. Say that a lock must expire, and so needs a lasting mark too.",
    symptoms={
        "A task retries once, returns `'skipped'`, and its work is never done": (
            "The retry found the dedupe mark that its own first attempt had set."
        ),
        "A job failed once, and sending it again does nothing": (
            "Its dedupe mark was set before the work, and nothing removed it."
        ),
        "Two tasks did the same work, despite a check for duplicates": (
            "The mark is set after the work, and the second task checked before then: a race"
            " condition."
        ),
        "A task with a lock repeats work that was finished long ago": (
            "The lock has expired, and nothing else records that the work is done."
        ),
    },
    dropped=["explorer"],
)

what_the_retry_does = Question(
    "The site is down for the first request only. How does the task end?",
    [
        Choice(
            "`'fetched'`: the retry picks up at the request that failed.",
            "A retry is a new message, and the worker calls the function from its first line.",
            shows=r"backend says: +SUCCESS 'fetched'",
        ),
        Choice(
            "`'skipped'`, and the page is never fetched.",
            "Open the result, and compare the two answers to `SADD`.",
            shows=r"backend says: +SUCCESS 'skipped'",
            right=True,
        ),
        Choice(
            "FAILURE: both retries are used up, and `SiteDown` is raised.",
            "That needs three failed requests. Count how many the task gets to make.",
            shows=r"backend says: +FAILURE",
        ),
    ],
)

what_the_rival_does = Question(
    "The rival starts while the first task is waiting for the page. What does it do?",
    [
        Choice(
            "It returns `'skipped'`, because the first task got there first.",
            "The first task has only looked at the set so far. It has left nothing there to find.",
            shows=r"returns 'skipped'",
        ),
        Choice(
            "It fetches the page as well.",
            "Both tasks ask `SISMEMBER` before either of them reaches `SADD`.",
            shows=r"fetch #1: SUCCESS 'fetched'; fetch #2: SUCCESS 'fetched'",
            right=True,
        ),
        Choice(
            "It waits: Celery does not run two tasks with the same arguments at once.",
            "Celery never compares arguments. Each `delay()` makes a new task, with its own id.",
            shows=r"(?s)lets example.com/a answer.*fetch #2, attempt 1",
        ),
    ],
)

what_the_claim_does = Question(
    "The site is down for attempt 1, and a rival arrives while attempt 2 is running. Who fetches"
    " the page?",
    [
        Choice(
            "Nobody: attempt 2 finds the key already set, just as the rival does.",
            "Both find it set. But the task goes by what the key holds, not by what `SET` answers.",
            shows=r"fetch #1: SUCCESS 'skipped'",
        ),
        Choice(
            "Both: the rival gets in between the `SET` and the `GET`.",
            "It could run there and change nothing, since `nx=True` never overwrites a claim.",
            shows=r"fetch #2: SUCCESS 'fetched'",
        ),
        Choice(
            "Attempt 2 does, and the rival skips.",
            "Open the result, and compare the id that each of them reads with its own.",
            shows=r"fetch #1: SUCCESS 'fetched'; fetch #2: SUCCESS 'skipped'",
            right=True,
        ),
    ],
)

URL = "https://example.com/a"


def _pages_given(run: Run, url: str = URL) -> int:
    return sum(answer in must.PAGE_GIVEN for answer in story.answers(run.trace, url))


def _fetch(check: str, before_retry: str = "", after_work: str = "") -> str:
    """The body of the explorer's task, with the lines that handle its mark."""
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
_BROAD_HANDLER = 'except Exception:\n    mark_failed(url)\n    return "gave up"'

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
    "one failure": (_DOWN_ONCE, SKIP_DELAYS),
    # These share a worker. Each holds a process, and one must stay free for the rivals.
    "a rival": (_A_RIVAL, f"--concurrency {len(_MARKS) + 1}"),
    "a late duplicate": (_HALF_AN_HOUR_LATER, SKIP_DELAYS),
    "the same id twice": (_THE_SAME_ID, ""),
    _SWALLOWED: (_DOWN_ONCE, SKIP_DELAYS),
}


def _experiment(mark: str, trouble: str) -> Experiment:
    body = _MARKS[mark]
    if trouble == _SWALLOWED:
        body = f"try:\n{indented(body)}\n{_BROAD_HANDLER}"
    code = f"@app.task(bind=True, max_retries=2)\ndef fetch(self, url):\n{indented(body)}\n"
    caller, options = _TROUBLES[trouble]
    return Experiment(with_imports(code), f'url = "{URL}"\n{caller}', options)


def _outcome(run: Run) -> Outcome:
    marks = story.marks(run.trace, URL)
    if not _pages_given(run):
        return Outcome("failed for good" if "failed" in marks else "never fetched", "bad")
    if _pages_given(run) > 1:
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


OTHER = "https://example.com/b"


def _fetched_once(url: str) -> Promise:
    def promise(run: Run) -> str | None:
        page = "the page" if url == URL else "the other page"
        count = _pages_given(run, url)
        if count != 1:
            return f"{page} was {'fetched more than once' if count else 'never fetched'}"
        return must.marked(url, "ok")(run)

    return promise


def _one_task_fetches(url: str, gave_up: int = 0) -> Promise:
    """The first `gave_up` tasks do that. Which of the rest wins is the repair's own business."""

    def promise(run: Run) -> str | None:
        tasks = [task_id for task_id, sent in run.trace.tasks.items() if url in sent.arguments]
        results = [run.trace.backend[task_id] for task_id in tasks]
        for stored in results[:gave_up]:
            if not must.is_giving_up(stored, "'gave up'"):
                return f"the backend says {stored} of the task whose retries ran out"
        found = [str(stored) for stored in results[gave_up:]]
        wanted = ["SUCCESS 'fetched'", *["SUCCESS 'skipped'"] * (len(found) - 1)]
        if sorted(found) == wanted:
            return None
        return f"the backend says {' and '.join(found)}, not {' and '.join(wanted)}"

    return promise


def _later_task_fetches(run: Run) -> str | None:
    return (
        None if _pages_given(run) else "the site came back, and a new task did not fetch the page"
    )


def _ok_if_fetched(run: Run) -> str | None:
    """Left marked failed, a fetched page would be skipped by every task that came to try again."""
    return _fetched_once(URL)(run) if _pages_given(run) else None


def _gave_up_when_its_retries_ran_out(run: Run) -> str | None:
    first = next(task_id for task_id, sent in run.trace.tasks.items() if URL in sent.arguments)
    attempts = 1 + sum(retry.task_id == first for retry in run.trace.retries)
    last = 2 if run.names["max_retries"] == 1 else 3
    if "failed" not in story.marks(run.trace, URL):
        return "the URL was never marked failed"
    if attempts != last:
        return f"the task gave up on attempt {attempts}, not on attempt {last}"
    return None


def let_the_rival_run() -> None:
    """For a caller. A rival may wait for the held task's lock, so it need not finish."""
    lab = current_lab()
    lab.wait(lambda states: states.attempts > 1 or states.settled(None, math.inf))
    lab.wait(lambda states: states.settled(None, math.inf), seconds=1.5)


def _script(*answers: str) -> str:
    return f"site.script({URL!r}, *{answers!r})\n"


def _send(url: str = URL, after: int = 0) -> str:
    return f"crawl.apply_async([{url!r}], countdown={after or None})\n"


_SETTLE = "settle()\n"
# Another page keeps the worker busy, so that the rival is in the queue ahead of any retry.
_SEND_TWO_AT_ONCE = f"""\
site.script({OTHER!r}, "hold")
{_send(OTHER)}site.wait_until_held({OTHER!r})
{_send()}{_send()}site.release({OTHER!r})
"""
_DOWN_FOR_EVERY_ATTEMPT = f"""\
outage = ["down"] * (2 if crawl.max_retries == 1 else 3)
site.script({URL!r}, *outage, "ok")
"""
_RETRIES_PROPERLY = [must.not_failed_while_retrying, must.no_retry_swallowed, must.retried]
_ONCE = [_fetched_once(URL), _one_task_fetches(URL)]


fetch_once = Exercise(
    situations=[
        Situation("One failure", _script("down", "ok") + _send(), [*_RETRIES_PROPERLY, *_ONCE]),
        Situation(
            "Duplicates after the fetch, at once and four minutes later",
            _script("ok") + _send() + _SETTLE + _send() + _send(after=240),
            _ONCE,
        ),
        Situation(
            "A rival half a minute into a slow fetch",
            f"{_script('hold', 'ok')}{_send()}site.wait_until_held({URL!r})\n"
            f"from {__name__} import let_the_rival_run\n"
            f"{_send(after=30)}let_the_rival_run()\nsite.release({URL!r})",
            _ONCE,
            options="--concurrency 2",
        ),
        Situation(
            "A rival during the countdown",
            _script("down", "ok") + _SEND_TWO_AT_ONCE,
            [*_RETRIES_PROPERLY, *_ONCE, _fetched_once(OTHER)],
        ),
        Situation(
            "New tasks for two pages, after a long outage of one",
            f"max_retries = crawl.max_retries or 0\n{_script('down')}"
            + f"site.script({OTHER!r}, 'down', 'ok')\n"
            + _SETTLE.join([_send(OTHER), _send(), _script("ok") + _send() + _send(OTHER)]),
            [
                *_RETRIES_PROPERLY,
                _gave_up_when_its_retries_ran_out,
                _later_task_fetches,
                _fetched_once(URL),
                _one_task_fetches(URL, gave_up=1),
                _fetched_once(OTHER),
                _one_task_fetches(OTHER),
            ],
            most_attempts=20,
        ),
        Situation("A rival at every step", _script("ok") + _send(), _ONCE, faults=("rival",)),
        Situation(
            "A rival at every step of a retry",
            _script("down", "ok") + _send(),
            _ONCE,
            faults=("rival",),
        ),
        Situation(
            "A rival at every step of giving up",
            _DOWN_FOR_EVERY_ATTEMPT + _send(),
            [_ok_if_fetched],
            faults=("rival",),
        ),
    ],
)
