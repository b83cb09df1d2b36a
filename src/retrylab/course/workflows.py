"""Retries inside workflows."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from celery.backends.base import DisabledBackend
from celery.result import AsyncResult
from celery.states import FAILURE

from retrylab.cells.redis_client import unrecorded_client
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import site, status, story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Experiment, Run
from retrylab.trace import events as ev

lesson = Lesson(
    minutes=25,
    show_live=(
        "Replay the chain with the swallowed retry, and find the two messages that are sent to"
        " `index`."
    ),
    wrong_predictions=(
        "Expect people to think that a chain advances once, as if something kept its position,"
        " and that the tail of a failed chain stays PENDING."
    ),
    discuss="Which of your tasks return a value that means failure? What runs after them?",
    cut_when_late="The three sections on chords. Explain `.si(url)`, which the solution uses.",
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
        "A chord's body stays `PENDING`, though every header task succeeded": (
            "The chord outlasted `result_expires`, and its count expired."
        ),
        "A chord's body ran with a wrong result for a task that succeeded later": (
            "That task swallowed `Retry`, and the chord took its first return value."
        ),
        "A workflow failed, and its `on_error` callback never ran": (
            "The callback is attached to another task, or the task returned instead of raising."
        ),
        "An error callback ran twice for one task": "It hit its hard time limit, on prefork.",
    },
    dropped=["error-callbacks"],
)

a_retry_in_a_chain = Question(
    "The site is down for the first request only, so `fetch` retries. What is `index` called with?",
    [
        Choice(
            "The page, once: the chain waits for the retry.",
            "Only an attempt that returns sends the next task.",
            shows=r"\A(?![\s\S]*index\(None)[\s\S]*index\('The page",
            right=True,
        ),
        Choice(
            "`None`, since the first attempt has no `return` after its retry.",
            "`retry` raises, so that attempt never reaches the end of the function.",
            shows=r"index\(None",
        ),
        Choice(
            "Nothing: the retry is a new message, and is no part of the chain.",
            "It is a new message, but `retry` copies the rest of the chain into it.",
            shows=r"\A(?![\s\S]*index\()",
        ),
    ],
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
            "FAILURE, with the exception that `fetch` raised.",
            "The worker stores the same failure under the id of every later task.",
            shows=r"notify \(not sent\): FAILURE NotFound",
            right=True,
        ),
        Choice(
            "REVOKED, since it was cancelled.",
            "Revoking tells workers to skip a message, and here there is no message to skip.",
            shows=r"notify \(not sent\): REVOKED",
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


@dataclass(frozen=True)
class _Mishap:
    """The parts of the experiment's source that a row of the grid decides."""

    page: str
    search: str = '"ok"'
    when_gone: str = "raise"
    limit: str = ""


_MISHAPS = {
    "`fetch` raises": _Mishap('"gone"'),
    "`index` raises": _Mishap('"ok"', search='"down"'),
    "`fetch` retries, then succeeds": _Mishap('"down", "ok"'),
    "`fetch` runs out of retries": _Mishap('"down"'),
    "`fetch` hits its hard time limit": _Mishap('"hang"', limit=", time_limit=1"),
    "`fetch` is killed": _Mishap('"kill"'),
    "`fetch` returns `'gave up'`": _Mishap('"gone"', when_gone='return "gave up"'),
}


def _attach(what_happens: str, place: str) -> Experiment:
    mishap = _MISHAPS[what_happens]
    code = f"""\
from celery import chain
from retrylab.crawler import NotFound, SiteDown, site

search = "{SEARCH}"

@app.task(bind=True, max_retries=1{mishap.limit})
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)
    except NotFound:
        {mishap.when_gone}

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
site.script(url, {mishap.page})
site.script(search, {mishap.search})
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
    toggles={"What happens": list(_MISHAPS), "The callback is on": list(_WORKFLOWS)},
    experiment=_attach,
    outcome=_whether_it_fired,
)

OTHER_URL, THIRD_URL = "https://example.com/b", "https://example.com/c"

Pages = Mapping[str, Sequence[str]]  # the site's answers, for URLs that are crawled side by side


def _crawl_in_turn(
    crawl: Callable[[str], object], settle: Callable[[], None], rounds: Sequence[Pages]
) -> str:
    """Run as the caller, and return what it saw as JSON."""
    handles, first_marks = {}, {}
    for pages in rounds:
        for url, answers in pages.items():
            site.script(url, *answers)
            handles[url] = crawl(url)
            first_marks[url] = status(url)  # the trace has no mark that the caller makes
        settle()
    client = unrecorded_client()
    is_list = client.type("index") in ("list", "none")
    pages_seen = {
        url: {"state": _state_of(handle), "first mark": first_marks[url], "mark": status(url)}
        for url, handle in handles.items()
    }
    index = client.lrange("index", 0, -1) if is_list else None
    return json.dumps({"index": index, "pages": pages_seen})


def _state_of(handle: object) -> str:
    if not isinstance(handle, AsyncResult):
        what = "None" if handle is None else f"a {type(handle).__name__}"
        return f"unknown (`crawl` returned {what}, and no task's handle)"
    if isinstance(handle.backend, DisabledBackend):
        return "unknown (the app has no result backend)"
    return str(handle.state)


def _went_well(run: Run, url: str) -> bool:
    return "ok" in story.answers(run.trace, url) and run.names["search_answer"] == "ok"


def _index_holds_the_pages(run: Run) -> str | None:
    seen = json.loads(run.printed)
    if seen["index"] is None:
        return "`index` is not a Redis list"
    texts = [f"The page at {url}" for url in seen["pages"] if _went_well(run, url)]
    held = sorted(seen["index"]) if len(seen["pages"]) > 1 else seen["index"]  # in any order
    if held == sorted(texts):
        return None
    should = {0: "be empty", 1: "hold the page once"}.get(len(texts), f"hold {texts}")
    return f"the index holds {held}, and should {should}"


def _two_tasks(run: Run) -> str | None:
    for attempt in run.trace.attempts:
        urls = {request.url for request in attempt.of(story.Requested)}
        if SEARCH in urls and len(urls) > 1:
            return "one task both fetched and indexed the page"
    return None


def _retries_rightly(run: Run, url: str) -> str | None:
    answers = story.answers(run.trace, url)
    if "gone" in answers[:-1]:
        return "it retried a page that is gone"
    if "down" in answers:
        for attempt in run.trace.attempts:
            if sum(request.url == url for request in attempt.of(story.Requested)) > 1:
                return "one attempt asked the site again: a retry should go through the queue"
        if answers == ["down"]:
            return "the site was down, and no retry asked it again"
        if len(answers) > 3:
            return "it retried more than twice"
    return None


def _ends_rightly(run: Run, url: str) -> str | None:
    seen = json.loads(run.printed)["pages"][url]
    answers = story.answers(run.trace, url)
    if not answers:
        return "the page was never fetched"
    well = _went_well(run, url)
    right, wrong = ("ok", "failed") if well else ("failed", "ok")
    if wrong in (*story.marks(run.trace, url), seen["first mark"], seen["mark"]):
        return f"the URL was marked {wrong}"
    if answers[-1] == "busy":  # no promise says how this one ends
        return None
    if seen["mark"] != right:
        return f"the URL was never marked {right}"
    if well:
        return "the page was indexed, and the workflow failed" if seen["state"] == FAILURE else None
    if seen["state"] != FAILURE:
        return f"the workflow's state is {seen['state']}, not FAILURE"
    return None


def _situation(name: str, *rounds: Pages, search: str = "ok") -> Situation:
    urls = [url for pages in rounds for url in pages]

    def for_each_url(check: Callable[[Run, str], str | None]) -> Promise:
        def promise(run: Run) -> str | None:
            for url in urls:
                if broken := check(run, url):
                    return f"for {story.short_url(url)}, {broken}" if urls[1:] else broken
            return None

        return promise

    caller = f"""\
from {__name__} import _crawl_in_turn, site
search_answer = {search!r}
site.script({SEARCH!r}, search_answer)
print(_crawl_in_turn(crawl, settle, {rounds!r}))
"""
    promises = [
        _index_holds_the_pages,
        must.no_retry_swallowed,
        must.not_failed_while_retrying,
        _two_tasks,
        for_each_url(_ends_rightly),
    ]
    # No promise limits the retries of `index`.
    return Situation(
        name, caller, promises, causes=[for_each_url(_retries_rightly)], most_attempts=40
    )


stop_the_chain = Exercise(
    situations=[
        _situation("A healthy site", {URL: ["ok"]}),
        _situation("One failure", {URL: ["down", "ok"]}),
        _situation("A page that is gone", {URL: ["gone"]}),
        _situation("A site that stays down", {URL: ["down"]}),
        _situation("A search service that is down", {URL: ["ok"]}, search="down"),
        _situation("A busy site", {URL: ["busy", "ok"]}),
        _situation(
            "Two pages at once, and a third later",
            {URL: ["down", "gone"], OTHER_URL: ["ok"]},
            {THIRD_URL: ["down", "down", "ok"]},
        ),
    ],
)
