"""Retries inside workflows."""

import json

from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace import events as ev
from retrylab.trace.experiment import Experiment, Run

lesson = Lesson(
    minutes=25,
    show_live="Run the first chain, and find the two messages that are sent to `index`.",
    wrong_predictions=(
        "People expect a chain to advance once, as if something kept its position. Most expect"
        " the tail of a failed chain to stay PENDING."
    ),
    discuss="Which of your tasks return a value that means failure? What runs after them?",
    cut_when_late="The section on chords.",
    symptoms={
        "The next task of a chain ran twice, once with the wrong argument": (
            "The task before it swallowed `Retry`, so two of its attempts returned."
        ),
        "A task is in FAILURE, but no worker ever received it": (
            "An earlier task of its chain failed, and that failure was stored under its id too."
        ),
        "A chord's body never runs, and its result is a `ChordError`": (
            "A task in the chord's header failed."
        ),
        "A chord's body ran with a wrong result for a task that succeeded later": (
            "That task swallowed `Retry`, and the chord took its first return value."
        ),
        "A workflow failed, and its `on_error` callback never ran": (
            "The callback is attached to another task, or the task returned instead of raising."
        ),
    },
)

what_index_gets = Question(
    "The site is down for the first request only. What is `index` called with?",
    [
        Choice(
            "The page, once: the chain waits for the retry.",
            "It would, if `Retry` reached the worker. Here the first attempt returns.",
            shows=r"\A(?![\s\S]*index\('gave up'\))",
        ),
        Choice(
            "`'gave up'`, once: the chain has moved on by the time of the retry.",
            "Nothing records how far a chain has got, so nothing knows that it has moved on.",
            shows=r"\A(?![\s\S]*index\('The page)",
        ),
        Choice(
            "`'gave up'`, and then again with the page.",
            "Two attempts of `fetch` return, and each sends the next task.",
            shows=r"index\('gave up'\)[\s\S]*index\('The page",
            right=True,
        ),
    ],
)

the_tail = Question(
    "`fetch` fails, so `notify` is never sent. What state does the backend give for `notify`?",
    [
        Choice(
            "PENDING, since nothing was ever stored for it.",
            "Then a caller would wait for it for ever. The worker prevents that.",
            shows=r"notify \(not sent\): PENDING",
        ),
        Choice(
            "REVOKED, since it was cancelled.",
            "Revoking tells workers to skip a message, and here there is no message to skip.",
            shows=r"notify \(not sent\): REVOKED",
        ),
        Choice(
            "FAILURE, with the exception that `fetch` raised.",
            "The worker stores the same failure under the id of every later task.",
            shows=r"notify \(not sent\): FAILURE NotFound",
            right=True,
        ),
    ],
)

URL = "https://example.com/a"
SEARCH = "https://search.example.com"

_WORKFLOWS = {
    "`fetch`": "chain(fetch.s(url).on_error(alert.s()), index.s())",
    "`index`": "chain(fetch.s(url), index.s().on_error(alert.s()))",
    "the chain": "chain(fetch.s(url), index.s()).on_error(alert.s())",
}
# The answers of the site and of the search service, and what `fetch` does about a 404.
_MISHAPS = {
    "`fetch` raises": ('"gone"', '"ok"', "raise"),
    "`index` raises": ('"ok"', '"down"', "raise"),
    "`fetch` retries, then succeeds": ('"down", "ok"', '"ok"', "raise"),
    "`fetch` runs out of retries": ('"down"', '"ok"', "raise"),
    "`fetch` returns `'gave up'`": ('"gone"', '"ok"', 'return "gave up"'),
}


def _attach(mishap: str, place: str) -> Experiment:
    page, search, when_gone = _MISHAPS[mishap]
    code = f"""\
from celery import chain
from retrylab.crawler import NotFound, SiteDown, site

search = "{SEARCH}"

@app.task(bind=True, max_retries=1)
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=0.1)
    except NotFound:
        {when_gone}

@app.task
def index(text):
    site.get(search)
    return "indexed"

@app.task
def alert(request, exc, traceback):
    print(f"alert: {{exc}}")
"""
    caller = f"""\
url = "{URL}"
site.script(url, {page})
site.script(search, {search})
{_WORKFLOWS[place]}.delay()"""
    return Experiment(code, caller)


def _whether_it_fired(run: Run) -> Outcome:
    trace = run.trace
    if calls := len(trace.of(ev.CalledBack)):
        return Outcome("Fires once" if calls == 1 else f"Fires {calls} times", "good")
    if story.answers(trace, URL)[-1] == "ok" and story.answers(trace, SEARCH) == ["ok"]:
        return Outcome("Not needed")
    return Outcome("Silent", "bad")


error_callbacks = Explorer(
    toggles={"What happens": list(_MISHAPS), "The callback is on": list(_WORKFLOWS)},
    experiment=_attach,
    outcome=_whether_it_fired,
    share_workers=True,
)


def _crawl(*answers: str, search: str = "ok") -> str:
    return f"""\
import json
site.script({URL!r}, *{answers!r})
site.script({SEARCH!r}, {search!r})
result = crawl({URL!r})
settle()
state = app.AsyncResult(result.id).state
print(json.dumps({{"state": state, "index": redis_client.lrange("index", 0, -1)}}))
"""


def _index_holds(*texts: str) -> Promise:
    def promise(run: Run) -> str | None:
        held = json.loads(run.printed)["index"]
        should = "hold the page once" if texts else "be empty"
        return None if held == list(texts) else f"the index holds {held}, and should {should}"

    return promise


def _ends_in(expected: str) -> Promise:
    def promise(run: Run) -> str | None:
        state = json.loads(run.printed)["state"]
        return None if state == expected else f"the workflow's state is {state}, not {expected}"

    return promise


def _two_tasks(run: Run) -> str | None:
    tasks = [
        {request.url for request in attempt.of(story.Requested)} for attempt in run.trace.attempts
    ]
    return "one task both fetched and indexed the page" if {URL, SEARCH} in tasks else None


def _never_marked(status: str) -> Promise:
    def promise(run: Run) -> str | None:
        return f"the URL was marked {status}" if status in story.marks(run.trace, URL) else None

    return promise


_INDEXED = [
    must.nothing_left_waiting,
    _index_holds(f"The page at {URL}"),
    must.fetched(URL),
    must.no_retry_swallowed,
    _two_tasks,
    _never_marked("failed"),
    must.marked(URL, "ok"),
    _ends_in("SUCCESS"),
]
_FAILS = [
    must.nothing_left_waiting,
    _index_holds(),
    must.not_failed_while_retrying,
    _never_marked("ok"),
    must.marked(URL, "failed"),
    _ends_in("FAILURE"),
]


stop_the_chain = Exercise(
    situations=[
        Situation("A healthy site", _crawl("ok"), [*_INDEXED, must.requested(URL, at_most=1)]),
        Situation("One failure", _crawl("down", "ok"), [*_INDEXED, must.retried]),
        Situation("A page that is gone", _crawl("gone"), [*_FAILS, must.requested(URL, at_most=1)]),
        Situation(
            "A site that stays down",
            _crawl("down"),
            [*_FAILS, must.requested(URL, at_least=3, at_most=3)],
        ),
        Situation(
            "A search service that is down", _crawl("ok", search="down"), _FAILS, most_attempts=15
        ),
    ],
)
