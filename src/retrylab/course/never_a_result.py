"""I never get a result."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence

from retrylab.course._incidents import URL, incident, live_incident
from retrylab.course._pages import RowMissing, committed_urls, new_database, url_of
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Run

__all__ = ["incident", "live_incident", "new_database", "url_of"]

lesson = Lesson(
    minutes=20,
    show_live="Examine the live incident together, and then let pairs take one incident each.",
    wrong_predictions=(
        "Expect people to read PENDING as 'still on the queue' in every incident, and to think"
        " that `get()` cannot return a result that its own backend does not hold."
    ),
    discuss="Could you run these checks against production tonight? From which machine?",
    cut_when_late="Incidents 2 and 4.",
    symptoms={
        "A task stays `PENDING`, and no worker logs it": "It is on a queue that no worker reads.",
        "A task stays `PENDING`, though the queue is empty": (
            "A worker may hold it, reserved or scheduled, and not have started it yet."
        ),
        "`inspect` gives `None`, though a worker is running": (
            "A worker with the solo pool cannot answer until its task ends."
        ),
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
    dropped=["before-the-commit", "incident-4", "incident-5", "who-hears"],
)

# For each suspect: how to rule it out, and what the worker's code or its timeline would show.
_SUSPECTS = {
    "No worker reads its queue.": (
        "Then its message would still be in Redis, in a queue that the worker does not read.",
        "which no worker reads",
    ),
    "The worker does not know the task.": (
        "Then the name that the caller sends, `crawl`, would be missing from `knows tasks`.",
        "no task has that name",
    ),
    "Nothing is broken: the worker has it, and will get to it.": (
        "Then the worker would list it as running, reserved or scheduled.",
        "crawl #2: SUCCESS",
    ),
    "The task's result is ignored.": (
        "Then `knows tasks` would say `ignore_result=True`.",
        "ignore_result=True",
    ),
    "The worker has a different result backend, or none.": (
        "Then `stores results in` would not give the caller's address.",
        r'backend=".*/1"|broker=.*\n\)',
    ),
}


def _diagnosis(cause: str, evidence: str) -> Question:
    assert cause in _SUSPECTS
    choices = [
        Choice(text, evidence if text == cause else reply, shows, right=text == cause)
        for text, (reply, shows) in _SUSPECTS.items()
    ]
    return Question("What is the cause?", choices)


while_it_happens = _diagnosis(
    "Nothing is broken: the worker has it, and will get to it.",
    "The worker has reserved it, and its one process is running another task.",
)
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
            "It returns `'done'`, and yet a new handle says PENDING.",
            "The result reached `get()` by another route than the key.",
            shows=r"get\(\): +done\nnew handle: +PENDING",
            right=True,
        ),
        Choice(
            "It returns `'done'`, and from then on the state is SUCCESS for everyone.",
            "`get()` copies nothing into the caller's database. Only that one handle knows.",
            shows="new handle: +SUCCESS",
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
