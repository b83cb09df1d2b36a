"""Time limits."""

from retrylab.course import _visits as visits
from retrylab.course._assemble import indented, with_imports
from retrylab.course._visits import Visit
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=20,
    show_live="The explorer. Follow `except Exception` across the three pools, under each limit.",
    wrong_predictions=(
        "Most expect the guard to pass the soft limit, since it comes from Celery. Having seen the"
        " handler catch it, they expect the same on gevent. Then they expect gevent to cut the"
        " slow `finally` off, as prefork did."
    ),
    discuss="Which pool does each of your queues run on, and which limits does it ignore?",
    cut_when_late='"What a task can do on gevent", and the solo pool.',
    symptoms={
        "A task that ran out of time is recorded as SUCCESS": (
            "A broad handler caught `SoftTimeLimitExceeded`."
        ),
        "A task fails with `TimeLimitExceeded`, and its error handler never ran": (
            "A hard limit ends a task with an exception that `except Exception` does not catch."
        ),
        "A task runs far past its time limit": (
            "The threads and solo pools enforce no limit. gevent has no soft limit, and cannot"
            " interrupt code that computes."
        ),
    },
)

soft_limit = Question(
    "The site never answers. What does the backend say in the end?",
    [
        Choice(
            "FAILURE, with `SoftTimeLimitExceeded`: the guard lets Celery's exceptions through.",
            "The guard lets through only a `TaskPredicate`, and this exception is not one.",
            shows=r"backend says: +FAILURE SoftTimeLimitExceeded",
        ),
        Choice(
            "SUCCESS, with `'gave up'`.",
            "The limit arrives as an ordinary exception, in the body of the `try`.",
            shows=r"backend says: +SUCCESS 'gave up'",
            right=True,
        ),
        Choice(
            "FAILURE, with `TimeLimitExceeded`: the soft limit warns, and the hard one stops it.",
            "The worker does log a warning, but it also raises an exception inside the task.",
            shows=r"backend says: +FAILURE TimeLimitExceeded",
        ),
    ],
)

on_gevent = Question(
    "The same task and the same silent site, on gevent. What happens?",
    [
        Choice(
            "As before: the handler marks the URL, and the result is `'gave up'`.",
            "That took a soft limit, and this pool has none.",
            shows=r"backend says: +SUCCESS 'gave up'",
        ),
        Choice(
            "The hard limit fails the task, and the handler marks the URL on the way out.",
            "The hard limit does raise inside the task, but what it raises is not an `Exception`.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
        ),
        Choice(
            "The hard limit fails the task, and the URL gets no mark.",
            "The handler that caught too much on prefork catches too little here.",
            shows=r"FAILURE.*\nbookkeeping says: +no mark",
            right=True,
        ),
    ],
)

slow_finally = Question(
    "The site never answers. On gevent, what becomes of `fetch_and_tidy`'s slow `finally`?",
    [
        Choice(
            "It runs to its end and marks the URL, and then the task fails.",
            "`Timeout` is raised once, and nothing stops the task after that.",
            shows=r"FAILURE.*\nbookkeeping says: .*failed",
            right=True,
        ),
        Choice(
            "It is cut off before the mark, as on prefork.",
            "Prefork kills the task's process. On gevent that would kill the whole worker.",
            shows=r"bookkeeping says: +no mark",
        ),
        Choice(
            "It marks the URL, and so swallows the limit: the task is a SUCCESS.",
            "A `finally` swallows an exception only if it returns, and this one does not.",
            shows=r"backend says: +SUCCESS",
        ),
    ],
)

URL = "https://example.com/a"

_GIVE_UP = 'except Exception:\n    mark_failed(url)\n    return "gave up"\n'
_GUARD = "except TaskPredicate:\n    raise\n"
_HANDLERS = {
    "no handler": "",
    "`except Exception`": _GIVE_UP,
    "guarded by `TaskPredicate`": _GUARD + _GIVE_UP,
    "re-raises the soft limit": "except SoftTimeLimitExceeded:\n    mark_failed(url)\n    raise\n",
}
_LIMITS = {"a soft limit": "soft_time_limit", "a hard limit": "time_limit"}

_SLOW_PAGE = f"""\
url = "{URL}"
site.script(url, "slow", seconds=2)
result = fetch.delay(url)
settle()  # until the worker has finished
print("state: ", result.state)
print("result:", repr(result.result))
print("mark:  ", status(url))
"""


def _fetch_slow_page(pool: str, handler: str, limit: str) -> Experiment:
    body = 'site.get(url)\nmark_ok(url)\nreturn "done"\n'
    if clauses := _HANDLERS[handler]:
        body = f"try:\n{indented(body)}{clauses}"
    code = f"@app.task({_LIMITS[limit]}=0.5)\ndef fetch(url):\n{indented(body)}"
    # A slot for each setting that shares the pool's worker, so that they wait side by side.
    slots = len(_HANDLERS) * len(_LIMITS)
    return Experiment(with_imports(code), _SLOW_PAGE, f"--pool {pool} --concurrency {slots}")


def _fate_of_the_limit(run: Run) -> Outcome:
    result, marks = run.trace.result, story.marks(run.trace, URL)
    if marks == ["ok"]:
        return Outcome("limit ignored", "open")
    if result.state == "SUCCESS":
        return Outcome("swallowed: SUCCESS", "bad")
    if marks:
        return Outcome(f"{result.state}, marked", "good")
    return Outcome(f"{result.state}, no mark")


explorer = Explorer(
    toggles={
        "The pool": ["prefork", "gevent", "threads"],
        "The handler": list(_HANDLERS),
        "The limit": list(_LIMITS),
    },
    experiment=_fetch_slow_page,
    outcome=_fate_of_the_limit,
    share_workers=True,
    timeline=False,  # how much a killed process gets to record depends on the machine's load
)

OTHER = "https://example.com/b"
_SLOW_SECONDS = 4


def _promises(visit: Visit) -> list[Promise]:
    done = [must.marked(visit.url, "ok"), must.result_is("SUCCESS", "'done'")]
    gone = [must.marked(visit.url, "failed"), must.gave_up("'gave up'")]
    return [
        must.not_failed_while_retrying,
        *visits.retries(visit),
        visits.ends(visit.url, fetched=done, gone=gone, ran_out=[]),
    ]


def _crawl(name: str, *pages: Visit) -> Situation:
    return visits.in_turn(name, "crawl", pages, _promises)


def _stopped_in_time(run: Run) -> str | None:
    if "ok" in story.marks(run.trace, URL)[-1:]:
        return f"the page takes {_SLOW_SECONDS} s, and nothing stopped the request"
    return None


def _slow_page(name: str, pool: str, *first: str) -> Situation:
    """A limit may stop the request, or its own `timeout` may."""

    def not_retried(run: Run) -> str | None:
        if len(run.trace.retries) <= len(first):
            return None
        if any(raised.exception == "TimedOut" for raised in run.trace.of(ev.Raised)):
            return "the slow page was retried: its TimedOut is a kind of SiteDown"
        return "the slow page was retried"

    # It answers in the end, so that a repair that retries it does not wait for each limit again.
    visit = Visit(URL, [*first, "slow", "ok"], seconds=_SLOW_SECONDS)
    promises = [
        not_retried,
        must.requested(URL, at_least=len(first) + 1, at_most=len(first) + 1),
        _stopped_in_time,
        must.result_is("FAILURE"),
        must.marked(URL, "failed"),
    ]
    return Situation(
        name, f"{visit.script}\ncrawl.delay({URL!r})", promises, f"--pool {pool}", time_limit=None
    )


on_both_pools = Exercise(
    situations=[
        _crawl("A healthy site", Visit(URL, ["ok"])),
        _crawl("An outage", Visit(URL, ["down", "ok"]), Visit(OTHER, [*["down"] * 3, "ok"])),
        _crawl(
            "A page that is gone",
            Visit(URL, ["gone"]),
            Visit(OTHER, ["down", "gone"]),
            Visit(URL, ["ok"]),
        ),
        _slow_page("A slow page, on prefork", "prefork"),
        _slow_page("A slow page, on gevent", "gevent"),
        _slow_page("An outage and then a slow page, on gevent", "gevent", "down"),
    ],
)
