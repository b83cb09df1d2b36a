"""I never get a result."""

from retrylab.course._incidents import REDIS, URL, deployment, incident
from retrylab.course._pages import new_database, url_of
from retrylab.course.model import Choice, Explorer, Lesson, Outcome, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.trace import events as ev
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

OTHER_URL = "https://example.com/b"


def _submit(*urls: str) -> str:
    return f"""\
import sqlite3
from retrylab.course.never_a_result import new_database, url_of

with new_database(before_commit=settle) as db:
    try:
        submit(db, {list(urls)!r})
    except sqlite3.IntegrityError:
        pass
    settle()
    committed = sum(url_of(page_id) is not None for page_id in range(1, 4))
"""


def _rows_committed(expected: int) -> Promise:
    def promise(run: Run) -> str | None:
        found = run.names["committed"]
        return None if found == expected else f"committed rows: {found}, and should be {expected}"

    return promise


def _each_task_found_its_row(run: Run) -> str | None:
    missed = any(ended.value == "'no such page'" for ended in run.trace.of(ev.Ended))
    return "a task looked for its row, and found none" if missed else None


def _nothing_sent(run: Run) -> str | None:
    return "a task was sent for a row that was rolled back" if run.trace.tasks else None


def _crawled(*urls: str) -> list[Promise]:
    each = [(must.fetched(u), must.requested(u, at_most=1), must.marked(u, "ok")) for u in urls]
    promises = [promise for of_one_url in each for promise in of_one_url]
    return [_rows_committed(len(urls)), _each_task_found_its_row, *promises]


commit_first = Exercise(
    situations=[
        Situation(
            "Two pages, and a slow commit", _submit(URL, OTHER_URL), _crawled(URL, OTHER_URL)
        ),
        Situation(
            "A batch that is rolled back",
            _submit(URL, OTHER_URL, URL),
            [_rows_committed(0), _nothing_sent],
        ),
    ],
)
