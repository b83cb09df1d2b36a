"""I never get a result."""

import contextlib
from collections import Counter
from collections.abc import Sequence

from retrylab.course._incidents import incident, live_incident
from retrylab.course._pages_database import RowMissing, committed_urls, new_database, url_of
from retrylab.course._site import FOURTH_URL, OTHER_URL, THIRD_URL, URL, listed
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, adding_to_reasons, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.experiment import Run
from retrylab.grading.steps import situation

__all__ = ["incident", "live_incident", "new_database", "url_of"]

lesson = Lesson(
    minutes=25,
    show_live="Examine the live incident together, and then give each pair one incident.",
    wrong_predictions=(
        "Expect people to read PENDING as 'still on the queue' in every incident, and to think"
        " that `get()` cannot return a result that its own backend does not hold."
    ),
    discuss="Could you run these checks against production tonight? From which machine?",
    cut_when_late="Incidents 2 and 4.",
    symptoms={
        "A task stays `PENDING`, and no worker logs it": (
            "It is on a queue that no worker reads.",
            "Incident 1",
        ),
        "A task stays `PENDING`, though the queue is empty": (
            "A worker may hold it, reserved or scheduled, and not have started it yet.",
            "Warm-up: a live incident",
        ),
        "`inspect` gives `None`, though a worker is running": (
            "A worker with the solo pool cannot answer until its task ends.",
            "When you get no evidence",
        ),
        "A task stays `PENDING`, though the worker logs that it succeeded": (
            "Its result is ignored, or the worker has another result backend, or none.",
            "Incident 2",
        ),
        "`Received unregistered task`, or `NotRegistered`": (
            "The worker has no task by the name in the message, and discarded it.",
            "Incident 3",
        ),
        "`No result backend is configured`": (
            "The caller's app has a broker and no backend.",
            "When you get no evidence",
        ),
        "`'DisabledBackend' object has no attribute '_get_task_meta_for'`": (
            "The state was read through an app that has no result backend.",
            "When you get no evidence",
        ),
        "`get()` returns the result, but another process sees `PENDING`": (
            "The worker stores results in another database of the same Redis server.",
            "Incident 4",
        ),
        "Now and then a task cannot find a row that is there when you look": (
            "The task was sent before the transaction was committed.",
            "A task that comes too early",
        ),
    },
    dropped=["before-the-commit", "incident-4", "incident-5", "who-hears"],
)

# For each suspect: how to rule it out, and what the worker's code or its timeline would show.
_SUSPECTS = {
    "No worker reads its queue.": (
        "If no worker read its queue, `waiting in Redis` would list that queue.",
        "which no worker reads",
    ),
    "The worker does not know the task.": (
        "If the worker did not know the task, `knows tasks` would not list `crawl`.",
        "no task has that name",
    ),
    "The worker has it, and has not started it.": (
        "If the worker had the task, `reserved` or `scheduled` would list it.",
        "crawl #2: SUCCESS",
    ),
    "The task's result is ignored.": (
        "If the result were ignored, `knows tasks` would say `ignore_result=True`.",
        "ignore_result=True",
    ),
    "The worker has another backend, or none.": (
        "With another backend, `stores results in` would not show the caller's address.",
        r'backend=".*/1"|broker=.*\n\)',
    ),
}


def _diagnosis(cause: str, evidence: str) -> Question:
    assert cause in _SUSPECTS
    choices = [
        Choice(text, evidence if text == cause else f"{reply} {evidence}", shows, text == cause)
        for text, (reply, shows) in _SUSPECTS.items()
    ]
    text = "The web app sent `crawl`, and reads results from database 0. Why is it still waiting?"
    return Question(text, choices)


while_it_happens = _diagnosis(
    "The worker has it, and has not started it.",
    "Here `reserved` lists this task, and the worker's only process is running another.",
)
incident_1 = _diagnosis(
    "No worker reads its queue.",
    "Here one message is waiting in `crawling`, and the worker reads only `celery`.",
)
incident_2 = _diagnosis(
    "The task's result is ignored.",
    "Here the worker has started the task, and `knows tasks` says `ignore_result=True`.",
)
incident_3 = _diagnosis(
    "The worker does not know the task.",
    "Here the caller sent `crawl`, and the worker knows only `crawler.tasks.crawl`.",
)

get_across_databases = Question(
    "The worker stores results in database 1, and the caller reads database 0. What does `get()`"
    " do?",
    [
        Choice(
            "It times out.",
            "`get()` would time out if it only read the result's key. On Redis it also subscribes"
            " to the result, and it received `'done'` that way.",
            shows="TimeoutError",
        ),
        Choice(
            "It returns `'done'`.",
            "`get()` received the result that the worker published, although the key is in the"
            " other database.",
            shows=r"get\(\): +done\nnew handle: +PENDING",
            right=True,
        ),
        Choice(
            "It returns `None`.",
            "Database 0 has no key for this task, but `get()` waits when it finds no key. It also"
            " subscribes to the result, and it received `'done'` that way.",
            shows=r"get\(\): +None",
        ),
    ],
)


def _each_task_found_its_row(run: Run) -> None:
    reason = "every task should find its row, but at least one looked for its row and found none"
    require(not run.trace.of(RowMissing), reason)


def _submit_in_turn(caller: Caller, batches: Sequence[list[str]]) -> list[str]:
    """Submit each batch with its commit held up, and return the URLs that were committed."""
    submit = caller["submit"]
    with new_database(before_commit=caller.settle) as db:
        for batch in batches:
            urls = [*committed_urls(), *batch]
            repeats = len(set(urls)) < len(urls)
            # It may refuse such a batch with an error of its own.
            with contextlib.suppress(Exception) if repeats else contextlib.nullcontext():
                submit(db, list(batch))
            caller.settle()
        return committed_urls()


def _situation(name: str, batches: Sequence[list[str]], *allowed: list[str]) -> Situation:
    """Return a situation after which the rows must be those of one of the `allowed` lists."""
    has_rows = any(allowed)

    def submit(caller: Caller) -> None:
        rows = _submit_in_turn(caller, batches)
        require(
            any(Counter(rows) == Counter(urls) for urls in allowed),
            f"the committed rows should be {listed(allowed[0])}, but they are {listed(rows)}",
        )
        order = caller.wait_for_all(URL)
        reason = "no task should be sent, but one was sent for a row that was rolled back"
        require(rows or not order.trace.tasks, reason)
        for page in map(order.for_url, rows):
            with adding_to_reasons(f"for {short_url(page.url)}, "):
                must.fetch(page)
                must.request(page, at_most=1)
                must.mark(page, "ok")
        requested = {request.url for request in order.trace.of(story.Requested)}
        extra = listed(sorted(requested.difference(rows)))
        reason = f"only pages with a committed row should be fetched, but {extra} had none"
        require(requested.issubset(rows), reason)

    causes = [_each_task_found_its_row] if has_rows else []
    return situation(name, submit, causes=causes, most_attempts=20, expects_a_task=has_rows)


_A, _B, _C, _D = URL, OTHER_URL, THIRD_URL, FOURTH_URL

commit_first = Exercise(
    situations=[
        _situation("Two pages, and a slow commit", [[_A, _B]], [_A, _B]),
        _situation("A batch that is rolled back", [[_A, _B, _A]], []),
        _situation("A good batch after a bad one", [[_A, _B, _B], [_C, _D]], [_C, _D]),
        _situation(
            "Three batches, the last with a URL from the first",
            [[_A], [_B], [_C, _A, _D]],
            [_A, _B],
            [_A, _B, _C, _D],  # to pass over the row that is there already is "all", too
        ),
    ],
)
