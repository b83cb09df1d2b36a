"""autoretry_for."""

from retrylab.course import _visits as visits
from retrylab.course._assemble import indented, with_imports
from retrylab.course._visits import Visit
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace import events as ev
from retrylab.trace.experiment import Experiment, Run

lesson = Lesson(
    minutes=20,
    show_live="The guarded task that never retries. Ask what the guard would have to catch.",
    wrong_predictions=(
        "By now most trust the guard. Others expect a swallowed retry, and"
        " look for a second attempt that never comes."
    ),
    discuss="Which of your tasks list `Exception` in `autoretry_for`, and what would a bug cost?",
    cut_when_late='"Retry\'s two siblings", with its explorer.',
    symptoms={
        "A task has `autoretry_for`, and never retries": (
            "A handler inside the task catches the error before Celery's wrapper can see it."
        ),
    },
)

guarded = Question(
    "The site is down for the first request only. What happens now?",
    [
        Choice(
            "It retries and ends in `'done'`: the guard lets the retry through.",
            "A guard lets `Retry` through. Which line of this function would raise one?",
            shows=r"backend says: +SUCCESS 'done'",
        ),
        Choice(
            "It ends in `'gave up'`, and a swallowed retry runs anyway.",
            "That needs a retry to have been sent before the handler ran. Here nothing has called"
            " `retry` yet.",
            shows=r"attempts: +2",
        ),
        Choice(
            "It ends in `'gave up'`, and there is no retry.",
            "The error never leaves the function, and Celery is waiting for it outside.",
            shows=r"attempts: +1\n.*\nbackend says: +SUCCESS 'gave up'",
            right=True,
        ),
    ],
)

URL = "https://example.com/a"


def _fetch(*answers: str) -> str:
    script = ", ".join(f'"{answer}"' for answer in answers)
    return f'url = "{URL}"\nsite.script(url, {script})\nfetch.delay(url)\n'


_GIVE_UP = 'except Exception:\n    mark_failed(url)\n    return "gave up"\n'
_GUARD = "except TaskPredicate:\n    raise\n"
_LET_IT_OUT = "except SiteDown:\n    raise\n"
_HANDLERS = {
    "no handler": "",
    "`except Exception`": _GIVE_UP,
    "guarded by `TaskPredicate`": _GUARD + _GIVE_UP,
    "raises another error": (
        'except Exception as err:\n    raise RuntimeError("could not fetch") from err\n'
    ),
    "marks, and re-raises": "except Exception:\n    mark_failed(url)\n    raise\n",
    "re-raises `SiteDown` first": _LET_IT_OUT + _GIVE_UP,
}
_SITES = {"down once": ("down", "ok"), "stays down": ("down",), "page is gone": ("gone",)}


def _task(handlers: str) -> str:
    body = 'site.get(url)\nmark_ok(url)\nreturn "done"\n'
    if handlers:
        body = f"try:\n{indented(body)}{handlers}"
    return with_imports(f"""\
@app.task(
    autoretry_for=(SiteDown,),
    retry_kwargs={{"countdown": 0.2, "max_retries": 2}},
)
def fetch(url):
{indented(body)}""")


def _retries_and_result(run: Run) -> Outcome:
    trace = run.trace
    count = {0: "no retry", 1: "1 retry"}.get(len(trace.retries), f"{len(trace.retries)} retries")
    result = trace.result.value if trace.result.state == "SUCCESS" else trace.result.state
    if must.not_failed_while_retrying(run):
        return Outcome(f"{count}, marked too soon", "bad")
    if story.answers(trace, URL) == ["down"]:
        return Outcome(f"{count}, {result}", "bad")
    return Outcome(f"{count}, {result}", "good" if trace.retries else "plain")


explorer = Explorer(
    toggles={"The handler in the task": list(_HANDLERS), "The site": list(_SITES)},
    experiment=lambda handler, site: Experiment(_task(_HANDLERS[handler]), _fetch(*_SITES[site])),
    outcome=_retries_and_result,
    share_workers=True,
)

_SIGNALS = {
    "`Retry`": "self.retry(countdown=0.2)",
    "`Ignore`": "raise Ignore()",
    "`Reject`": "raise Reject(requeue=True)",
}
# What each adds to the decorator, and the clauses that it puts around the body.
_OBSTACLES = {
    "nothing": ("", ""),
    "`except Exception`": ("", _GIVE_UP),
    "guarded by `Retry`": ("", f"except Retry:\n    raise\n{_GIVE_UP}"),
    "guarded by `TaskPredicate`": ("", _GUARD + _GIVE_UP),
    "`autoretry_for=(Exception,)`": (
        '    autoretry_for=(Exception,),\n    retry_kwargs={"countdown": 0.2},\n',
        "",
    ),
}


def _raise_signal(obstacle: str, signal: str) -> Experiment:
    options, handlers = _OBSTACLES[obstacle]
    body = f"""\
try:
    site.get(url)
except SiteDown:
    {_SIGNALS[signal]}
mark_ok(url)
return "done"
"""
    if handlers:
        body = f"try:\n{indented(body)}{handlers}"
    decorator = f"@app.task(\n    bind=True,\n    acks_late=True,\n{options})"
    code = f"{decorator}\ndef fetch(self, url):\n{indented(body)}"
    return Experiment(with_imports(code), _fetch("down", "ok"))


def _what_the_worker_did(run: Run) -> Outcome:
    first = run.trace.attempts[0]
    if first.ending is None or first.ending.how == "returned":
        return Outcome("swallowed", "bad")
    if first.ending.exception != first.of(ev.Raised)[-1].exception:
        return Outcome(f"turned into {first.ending.exception}", "bad")
    if any(answer.how == "requeued" for answer in first.of(ev.Answered)):
        return Outcome("put back", "good")
    return Outcome("retried" if first.retries_sent else f"left {run.trace.result}", "good")


signals = Explorer(
    toggles={"In its way": list(_OBSTACLES), "The task raises": list(_SIGNALS)},
    experiment=_raise_signal,
    outcome=_what_the_worker_did,
    share_workers=True,
)

OTHER = "https://example.com/b"


def _promises(visit: Visit) -> list[Promise]:
    url = visit.url
    done = [must.marked(url, "ok"), must.result_is("SUCCESS", "'done'")]
    gone = [
        must.requested(url, at_most=len(visit.answers)),
        must.marked(url, "failed"),
        must.gave_up("'gave up'"),
    ]
    return [
        must.not_failed_while_retrying,
        *visits.retries(visit),
        visits.waits_at_most(5, url, after=["down", "busy"]),
        visits.retries_at_most_twice,
        visits.ends(url, fetched=done, gone=gone, ran_out=[must.gave_up()]),
    ]


def _situation(name: str, *pages: tuple[str, list[str]]) -> Situation:
    # The site asks for no more than the promised five seconds, so a repair may do as it asks.
    scripted = [Visit(url, answers, retry_after=3) for url, answers in pages]
    return visits.in_turn(name, "fetch", scripted, _promises)


let_it_out = Exercise(
    situations=[
        _situation("A healthy site", (URL, ["ok"])),
        _situation("One outage", (URL, ["down", "ok"])),
        _situation("A rate limit", (URL, ["busy", "ok"]), (OTHER, ["down", "busy", "ok"])),
        _situation(
            "A page that is gone", (URL, ["gone"]), (OTHER, ["down", "gone"]), (URL, ["ok"])
        ),
        _situation(
            "A site that stays down or busy",
            (URL, ["down"]),
            (OTHER, ["busy"]),
            (URL, ["busy", "down", "busy"]),
        ),
    ],
)
