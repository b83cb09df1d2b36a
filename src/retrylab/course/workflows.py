"""Retries inside workflows."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from celery.backends.base import DisabledBackend
from celery.result import AsyncResult

from retrylab.cells.redis_client import unrecorded_client
from retrylab.course._site import OTHER_URL, THIRD_URL, URL, Page
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import status, story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.grading.steps import situation
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

lesson = Lesson(
    minutes=35,
    show_live=(
        "Replay the chain with the swallowed retry, and find the two messages that are sent to"
        " `index`."
    ),
    wrong_predictions=(
        "Expect people to think that a chain advances once, as if something tracked its progress,"
        " and that the last task of a failed chain stays PENDING."
    ),
    discuss="Which of your tasks return a value that means failure? What runs after them?",
    cut_when_late="The three sections on chords. Explain `.si(url)`, which the solution uses.",
    symptoms={
        "The next task of a chain ran twice, once with the wrong argument": (
            "The task before it swallowed `Retry`, so two of its attempts returned.",
            "A swallowed retry in a chain",
        ),
        "A task is in FAILURE, but no worker ever received it": (
            "An earlier task of its chain failed, and that failure was stored under its id too.",
            "When a task fails",
        ),
        "A chord's body never runs, and its result is a `ChordError`": (
            "A task in the chord's header failed.",
            "When a header task fails",
        ),
        "A chord's body stays `PENDING`, though every header task succeeded": (
            "The chord outlasted `result_expires`, and its count expired. Celery 5.7 can keep it"
            " for longer, with `result_chord_expires`.",
            "When a chord outlasts its results",
        ),
        "A chord's body ran with a wrong result for a task that succeeded later": (
            "That task swallowed `Retry`, and the chord took its first return value.",
            "A swallowed retry in a chord",
        ),
        "A workflow failed, and its `on_error` callback never ran": (
            "The callback is attached to another task, or the task returned instead of raising.",
            "Where error callbacks fire",
        ),
        "An error callback ran twice for one task": (
            "It hit its hard time limit, on prefork.",
            "Where error callbacks fire",
        ),
    },
    dropped=["error-callbacks"],
)

a_retry_in_a_chain = Question(
    "The site is down for the first request only, so `fetch` retries. What is `index` called with?",
    [
        Choice(
            "The page's text.",
            "Only an attempt that returns sends the next task, so `index` waited for the retry.",
            shows=r"\A(?![\s\S]*index\(None)[\s\S]*index\('The page",
            right=True,
        ),
        Choice(
            "`None`, from the first attempt.",
            "There is no `return` after the call to `retry`, so it looks as if the attempt"
            " returns `None`. But `retry` raises `Retry`. Only the second attempt returned, with"
            " the page.",
            shows=r"index\(None",
        ),
        Choice(
            "Nothing: `index` is never called.",
            "A retry is a new message, so you might expect it to lose the chain. But `retry`"
            " copies the rest of the chain into that message, and `index` got the page.",
            shows=r"\A(?![\s\S]*index\()",
        ),
    ],
    code="""\
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)
...
def index(text):
    return f"indexed: {text}"
""",
)

what_index_gets = Question(
    "The site is down for the first request only. What is `index` called with?",
    [
        Choice(
            "The page's text, and nothing else.",
            "Attempt 1 swallowed `Retry` and returned, so the chain did not wait.",
            shows=r"\A(?![\s\S]*index\('gave up'\))",
        ),
        Choice(
            "`'gave up'`, and nothing else.",
            "Nothing records that the chain has moved on, so the retry sent `index` again.",
            shows=r"\A(?![\s\S]*index\('The page)",
        ),
        Choice(
            "`'gave up'`, and later the page.",
            "Both attempts of `fetch` returned, and each sent the next task.",
            shows=r"index\('gave up'\)[\s\S]*index\('The page",
            right=True,
        ),
    ],
    code="""\
def fetch(self, url):
    try:
        try:
            return site.get(url).text
        except SiteDown as err:
            self.retry(exc=err, countdown=30)
    except Exception:
        return "gave up"
...
def index(text):
    return f"indexed: {text}"
""",
)

the_tail = Question(
    "`fetch` fails with `NotFound`, so `notify` is never sent. What state does the backend give"
    " for `notify`?",
    [
        Choice(
            "PENDING.",
            "A task that never ran usually has no record, and so is PENDING. But a caller would"
            " then wait for ever, so the worker stored `fetch`'s FAILURE for `notify` too.",
            shows=r"notify \(not sent\): PENDING",
        ),
        Choice(
            "FAILURE.",
            "The worker stored `fetch`'s failure under the id of every later task in the chain.",
            shows=r"notify \(not sent\): FAILURE NotFound",
            right=True,
        ),
        Choice(
            "REVOKED.",
            "REVOKED tells workers to skip a message, and no message was sent for `notify`. The"
            " worker stored `fetch`'s FAILURE for `notify` too.",
            shows=r"notify \(not sent\): REVOKED",
        ),
    ],
    code="""\
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)
...
def notify(outcome):
    return "customer told"
""",
)

SEARCH = "https://search.example.com"

_WORKFLOWS = {
    "`fetch`": "chain(fetch.s(url).on_error(alert.s()), index.s())",
    "`index`": "chain(fetch.s(url), index.s().on_error(alert.s()))",
    "the chain": "chain(fetch.s(url), index.s()).on_error(alert.s())",
}


@dataclass(frozen=True)
class _Failure:
    """The parts of the experiment's source that a row of the grid decides."""

    page: str
    search: str = '"ok"'
    when_gone: str = "raise"
    limit: str = ""


_FAILURES = {
    "`fetch` raises": _Failure('"gone"'),
    "`index` raises": _Failure('"ok"', search='"down"'),
    "`fetch` retries, then succeeds": _Failure('"down", "ok"'),
    "`fetch` runs out of retries": _Failure('"down"'),
    "`fetch` hits its hard time limit": _Failure('"hang"', limit=", time_limit=1"),
    "`fetch` is killed": _Failure('"kill"'),
    "`fetch` returns `'gave up'`": _Failure('"gone"', when_gone='return "gave up"'),
}


def _attach(what_happens: str, place: str) -> Experiment:
    failure = _FAILURES[what_happens]
    code = f"""\
from celery import chain
from retrylab.crawler import NotFound, SiteDown, site

search = "{SEARCH}"

@app.task(bind=True, max_retries=1{failure.limit})
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)
    except NotFound:
        {failure.when_gone}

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
site.script(url, {failure.page})
site.script(search, {failure.search})
{_WORKFLOWS[place]}.delay()"""
    return Experiment(code, caller, "--skip-delays")


def _whether_it_fired(run: Run) -> Outcome:
    trace = run.trace
    if calls := len(trace.of(ev.CalledBack)):
        if calls > 1:
            return Outcome(f"Fires {calls} times", "open")
        return Outcome("Fires once", "good")
    if "ok" in story.answers(trace, URL) and story.answers(trace, SEARCH) == ["ok"]:
        return Outcome("Not needed")
    return Outcome("Silent", "bad")


when_callbacks_fire = Explorer(
    toggles={"What happens": list(_FAILURES), "The callback is on": list(_WORKFLOWS)},
    experiment=_attach,
    outcome=_whether_it_fired,
)


def _state_of(handle: object) -> str:
    if not isinstance(handle, AsyncResult):
        what = "None" if handle is None else f"a {type(handle).__name__}"
        return f"unknown (`crawl` returned {what} instead of the workflow's result)"
    if isinstance(handle.backend, DisabledBackend):
        return "unknown (the app has no result backend)"
    return str(handle.state)


def _index_holds(urls: Sequence[str], in_any_order: bool) -> None:
    client = unrecorded_client()
    kind = client.type("index")
    require(kind in ("list", "none"), f"`index` should be a Redis list, but it is a {kind}")
    held, texts = client.lrange("index", 0, -1), [f"The page at {url}" for url in urls]
    if in_any_order:
        held.sort()
    should = {0: "be empty", 1: "hold the page once"}.get(len(texts), f"hold {texts}")
    require(held == sorted(texts), f"the index should {should}, but it holds {held}")


def _retries_rightly(trace: Trace, url: str) -> None:
    answers = story.answers(trace, url)
    reason = "a page that is gone should not be retried, but `fetch` retried it"
    require("gone" not in answers[:-1], reason)
    if "down" in answers:
        for attempt in trace.attempts:
            asked = sum(request.url == url for request in attempt.of(story.Requested))
            reason = f"a retry should go through the queue, but one attempt made {asked} requests"
            require(asked <= 1, reason)
        require(answers != ["down"], "`fetch` should retry when the site is down, but it did not")
        require(len(answers) <= 3, "`fetch` should retry at most twice, but it retried more often")


def _ends_rightly(order: Order, indexed: bool, state: str, first_mark: str | None) -> None:
    require(order.answers, "the page should be fetched, but it was never requested")
    mark = status(order.url)
    right, wrong = ("ok", "failed") if indexed else ("failed", "ok")
    why = "the page was indexed" if indexed else "the page was not indexed"
    reason = f"{why}, so the URL should never be marked {wrong}, but it was"
    require(wrong not in (*order.marks, first_mark, mark), reason)
    if order.answers[-1] == "busy":  # no promise says how this one ends
        return
    require(mark == right, f"{why}, so the URL should be marked {right}, but it has no mark")
    if indexed:
        require(state != "FAILURE", f"{why}, so the workflow should succeed, but it failed")
    else:
        require(state == "FAILURE", f"the workflow should end in FAILURE, but its state is {state}")


def _situation(name: str, *rounds: Mapping[str, str], search: str = "ok") -> Situation:
    """Return a situation that crawls each round's URLs side by side, with these answers."""
    urls = [url for pages in rounds for url in pages]

    def naming(url: str) -> contextlib.AbstractContextManager[None]:
        return adding_to_reasons(f"for {short_url(url)}, " if urls[1:] else "")

    def each_retries_rightly(run: Run) -> None:
        for url in urls:
            with naming(url):
                _retries_rightly(run.trace, url)

    def crawl(caller: Caller) -> None:
        Page(SEARCH, search).script()
        handles, first_marks = {}, {}
        for pages in rounds:
            for url, answers in pages.items():
                handles[url] = caller["crawl"](Page(url, answers).script())
                first_marks[url] = status(url)  # the trace has no mark that the caller makes
            order = caller.wait_for_all(URL)
        states = {url: _state_of(handle) for url, handle in handles.items()}
        indexed = [url for url in urls if "ok" in order.for_url(url).answers and search == "ok"]
        _index_holds(indexed, in_any_order=len(urls) > 1)
        must.not_swallow_a_retry(order)
        must.not_mark_failed_while_retrying(order)
        for attempt in order.trace.attempts:
            asked = {request.url for request in attempt.of(story.Requested)}
            does_both = SEARCH in asked and len(asked) > 1
            require(not does_both, "fetching and indexing should be two tasks, but one did both")
        for url in urls:
            with naming(url):
                _ends_rightly(order.for_url(url), url in indexed, states[url], first_marks[url])

    # No promise limits the retries of `index`.
    return situation(name, crawl, causes=[each_retries_rightly], most_attempts=40)


stop_the_chain = Exercise(
    situations=[
        _situation("A healthy site", {URL: "ok"}),
        _situation("Down once", {URL: "down ok"}),
        _situation("A page that is gone", {URL: "gone"}),
        _situation("A site that stays down", {URL: "down"}),
        _situation("A search service that is down", {URL: "ok"}, search="down"),
        _situation("A busy site", {URL: "busy ok"}),
        _situation(
            "Two pages at once, and a third later",
            {URL: "down gone", OTHER_URL: "ok"},
            {THIRD_URL: "down down ok"},
        ),
    ],
)
