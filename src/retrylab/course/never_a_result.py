"""I never get a result."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence

from retrylab.course._incidents import REDIS, URL, deployment, incident
from retrylab.course._pages import RowMissing, committed_urls, new_database, url_of
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace.experiment import Experiment, Run

__all__ = ["incident", "new_database", "url_of"]

lesson = Lesson(
    minutes=20,
    show_live="Examine the healthy system, and then let pairs take one incident each.",
    wrong_predictions=(
        "Most read PENDING as 'still waiting', and blame the queue in every incident. Almost"
        " nobody expects `get()` to return a result that its own backend does not hold."
    ),
    discuss="Could you run these checks against production tonight? From which machine?",
    cut_when_late="The explorer, and the prediction before it.",
    symptoms={
        "A task stays `PENDING`, and no worker logs it": "It is on a queue that no worker reads.",
        "A task stays `PENDING`, though the worker logs that it succeeded": (
            "Its result is ignored, or the worker has another result backend, or none."
        ),
        "`Received unregistered task`, or `NotRegistered`": (
            "The worker has no task by the name in the message, and discarded it."
        ),
        "`No result backend is configured`": "The caller's app has a broker and no backend.",
        "`'DisabledBackend' object has no attribute '_get_task_meta_for'`": (
            "The state was read through an app that has no result backend."
        ),
        "`get()` returns the result, but another process sees `PENDING`": (
            "The worker stores results in another database of the same Redis server."
        ),
        "Now and then a task cannot find a row that is there when you look": (
            "The task was sent before the transaction was committed."
        ),
    },
)

# For each suspect: how to rule it out, and what the worker's code or its timeline would show.
_SUSPECTS = {
    "The worker is still busy with it.": (
        "Then the worker would list it under `running now`.",
        "has not ended",
    ),
    "No worker reads its queue.": (
        "Then its message would still be in Redis, in a queue that the worker does not read.",
        "which no worker reads",
    ),
    "The worker does not know the task.": (
        "Then the name that the caller sends, `crawl`, would be missing from `knows tasks`.",
        "no task has that name",
    ),
    "The task's result is ignored.": (
        "Then `knows tasks` would say `ignore_result=True`.",
        "ignore_result=True",
    ),
    "The worker has no result backend.": (
        "Then `stores results in` would say `None`.",
        r"broker=.*\n\)",
    ),
    "The worker has a different result backend.": (
        "Then `stores results in` would give an address, and not the caller's.",
        r'backend=".*/1"',
    ),
}


def _diagnosis(cause: str, evidence: str) -> Question:
    assert cause in _SUSPECTS
    choices = [
        Choice(text, evidence if text == cause else reply, shows, right=text == cause)
        for text, (reply, shows) in _SUSPECTS.items()
    ]
    return Question("What is the cause?", choices)


incident_1 = _diagnosis(
    "No worker reads its queue.",
    "One message waits in `crawling`, and the worker reads only `celery`.",
)
incident_2 = _diagnosis(
    "The task's result is ignored.",
    "The worker ran it and has the right backend, but the task says `ignore_result=True`.",
)
incident_3 = _diagnosis(
    "The worker does not know the task.",
    "The message has left the queue and nothing ran. The caller sent `crawl`, and the worker"
    " knows only `crawler.tasks.crawl`.",
)
incident_4 = _diagnosis(
    "The worker has a different result backend.",
    "The worker's address ends in `/1`, and the caller's in `/0`.",
)
incident_5 = _diagnosis(
    "The worker has no result backend.",
    "The worker ran it, and has nowhere to store the result.",
)

get_across_databases = Question(
    "The worker stores results in database 1, and the caller reads database 0. What does the"
    " caller's `get()` do?",
    [
        Choice(
            "It times out, and the state is PENDING.",
            "That would follow if `get()` only read the key. On Redis it also listens.",
            shows="TimeoutError",
        ),
        Choice(
            "It returns `'done'`, and from then on the state is SUCCESS for everyone.",
            "`get()` copies nothing into the caller's database. Only that one handle knows.",
            shows="new handle: +SUCCESS",
        ),
        Choice(
            "It returns `'done'`, and yet a new handle says PENDING.",
            "The result reached `get()` by another route than the key.",
            shows=r"get\(\): +done\nnew handle: +PENDING",
            right=True,
        ),
    ],
)

_BACKENDS = {
    "Database 0": REDIS,
    "Database 1": "redis://localhost:6379/1",
    "None": None,
}
_READERS = {
    "The sender's `get()`": "print(repr(sent.get(timeout=1)))",
    "Another app's `get()`, later": "print(repr(new_app().AsyncResult(sent.id).get(timeout=1)))",
    "Another app's `.state`": "print(new_app().AsyncResult(sent.id).state)",
}


def _read_result(backend: str, reader: str) -> Experiment:
    caller = f"""\
def new_app():
    url = "{REDIS}"
    return Celery(broker=url, backend=url)

sent = new_app().send_task("crawl", ["{URL}"])
settle()  # wait for the worker to go quiet
{_READERS[reader]}
"""
    return Experiment(deployment(_BACKENDS[backend]), caller)


def _what_was_read(run: Run) -> Outcome:
    seen = run.error or run.printed.strip()
    return Outcome(seen, "good" if seen in ("'done'", "SUCCESS") else "bad")


who_hears = Explorer(
    toggles={"The worker's backend": list(_BACKENDS), "Who asks": list(_READERS)},
    experiment=_read_result,
    outcome=_what_was_read,
    timeline=False,
)

before_the_commit = Question(
    "The task starts after the INSERT and before the commit. What does it find?",
    [
        Choice(
            "The row: it was inserted before the task was sent.",
            "Until the commit, the row exists only for the connection that inserted it.",
            shows="task's result: +'done'",
        ),
        Choice(
            "The row, after a wait: its query blocks until the commit.",
            "A second writer would wait. A reader is given the database as it was last committed.",
            shows="TimeoutError",
        ),
        Choice(
            "No row, although the row is there when you look.",
            "The worker has its own connection, and you look after the commit.",
            shows=r"task's result: +'no such page'\nthe row now: +https",
            right=True,
        ),
    ],
)

_B, _C, _D = (f"https://example.com/{name}" for name in "bcd")


def _submit_in_turn(
    submit: Callable[[sqlite3.Connection, list[str]], object],
    settle: Callable[[], None],
    batches: Sequence[list[str]],
) -> str:
    """Run as the caller, and return the URLs that were committed, as JSON."""
    with new_database(before_commit=settle) as db:
        for batch in batches:
            urls = [*committed_urls(), *batch]
            repeats = len(set(urls)) < len(urls)
            # It may refuse such a batch with an error of its own.
            with contextlib.suppress(Exception) if repeats else contextlib.nullcontext():
                submit(db, list(batch))
            settle()
        return json.dumps(committed_urls())


def _committed(*allowed: list[str]) -> Promise:
    """The rows are those of one of these lists."""

    def promise(run: Run) -> str | None:
        found = json.loads(run.printed)
        if any(Counter(found) == Counter(urls) for urls in allowed):
            return None
        return f"the committed rows are {_listed(found)}, and should be {_listed(allowed[0])}"

    return promise


def _listed(urls: list[str]) -> str:
    return f"[{', '.join(story.short_url(str(url)) for url in urls)}]"


def _each_task_found_its_row(run: Run) -> str | None:
    return "a task looked for its row, and found none" if run.trace.of(RowMissing) else None


def _nothing_sent(run: Run) -> str | None:
    return "a task was sent for a row that was rolled back" if run.trace.tasks else None


def _each_row_is_crawled_once(run: Run) -> str | None:
    committed = json.loads(run.printed)
    for url in committed:
        for promise in (must.fetched(url), must.requested(url, at_most=1), must.marked(url, "ok")):
            if broken := promise(run):
                return f"for {story.short_url(url)}, {broken}"
    if any(request.url not in committed for request in run.trace.of(story.Requested)):
        return "a page was fetched that has no committed row"
    return None


def _situation(name: str, batches: list[list[str]], *allowed: list[str]) -> Situation:
    has_rows = any(allowed)
    return Situation(
        name,
        f"from {__name__} import _submit_in_turn\n"
        f"print(_submit_in_turn(submit, settle, {batches!r}))",
        [_committed(*allowed), _each_row_is_crawled_once if has_rows else _nothing_sent],
        causes=[_each_task_found_its_row] if has_rows else [],
        most_attempts=20,
        expects_a_task=has_rows,
    )


commit_first = Exercise(
    situations=[
        _situation("Two pages, and a slow commit", [[URL, _B]], [URL, _B]),
        _situation("A batch that is rolled back", [[URL, _B, URL]], []),
        _situation("A good batch after a bad one", [[URL, _B, _B], [_C, _D]], [_C, _D]),
        _situation(
            "Three batches, the last with a URL from the first",
            [[URL], [_B], [_C, URL, _D]],
            [URL, _B],
            [URL, _B, _C, _D],  # to pass over the row that is there already is "all", too
        ),
    ],
)
