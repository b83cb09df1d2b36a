"""In a Django project. The project is `notebooks/djangocrawler`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retrylab.course._django_database import empty_database, use_the_labs_database
from retrylab.course._django_orders import REFUSED, Seen
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Promise, Situation
from retrylab.grading.experiment import Run

__all__ = ["empty_database", "use_the_labs_database"]

lesson = Lesson(
    minutes=25,
    show_live="Run the retry inside `atomic`, and set its timeline beside the row that it left.",
    wrong_predictions=(
        "Expect 'a handle' for `delay_on_commit`, since it looks like `delay`. Those who know that"
        " an exception rolls a transaction back may think that it takes the retry back too."
    ),
    discuss="Who reads your task results? Could they read a row of your own instead?",
    cut_when_late="The section on model instances, and the question about the rollback.",
    symptoms={
        "A task raises `DoesNotExist: Page matching query does not exist.` for a row that exists": (
            "It was sent with `delay()` inside a transaction, and ran before the commit."
        ),
        "`'NoneType' object has no attribute 'id'`, after `delay_on_commit`": (
            "Nothing has been sent yet, so it returns None. Choose the task's id yourself."
        ),
        "`EncodeError: Object of type Page is not JSON serializable`": (
            "A model instance was passed as an argument. Pass its primary key."
        ),
        "An edit to a row is undone a moment later": (
            "A task saved a copy of the row that was made before the edit."
        ),
        "A Django task retries, but what it saved before the retry is missing": (
            "`Retry` was raised inside `transaction.atomic`, which rolled the writes back."
        ),
        "On `django-db`, a result that was SUCCESS changes later": (
            "A broad handler swallowed `Retry`, and the retry's result replaced the first."
        ),
        "The table `django_celery_results_taskresult` grows without end": (
            "Nothing runs `celery.backend_cleanup`, which is what deletes expired rows."
        ),
    },
)

what_on_commit_returns = Question(
    "The view wants to give the browser the task's id. What does `delay_on_commit` return?",
    [
        Choice(
            "A handle, as `delay()` does. Its state is PENDING until the commit.",
            "A handle comes from `delay()`, and that has not been called yet.",
            shows="returned: <AsyncResult",
        ),
        Choice(
            "The id, as a string.",
            "Celery makes up an id as it sends the task, which it has not done yet.",
            shows="returned: '",
        ),
        Choice(
            "`None`.",
            "All that it does is ask Django to call `delay()` later.",
            shows="returned: None",
            right=True,
        ),
    ],
)

after_a_rollback = Question(
    "The first request is rolled back, and the second commits. Which tasks run?",
    [
        Choice(
            "Only the second request's.",
            "The code is fine: a rollback discards the calls that were waiting for the commit.",
            shows=r"tasks run: 1\nfetched: +\['https://example.com/b'\]",
            right=True,
        ),
        Choice(
            "Both. The first is sent when its block ends, and finds no row.",
            "The end of the block is not enough. The call waits for a commit, and none came.",
            shows="tasks run: 2",
        ),
        Choice(
            "Both. The first is kept, and goes out with the second request's commit.",
            "The waiting calls belong to one transaction, and end with it.",
            shows="tasks run: 2",
        ),
    ],
)

retry_in_atomic = Question(
    "The site is down for two requests, and then answers. What is in the row at the end?",
    [
        Choice(
            "The text, and 2 failures.",
            "That is what the author meant. But `save()` is not a commit, and `Retry` is an"
            " exception that leaves the `atomic` block.",
            shows="'The page at .*'failures': 2",
        ),
        Choice(
            "The text, and 0 failures.",
            "Each retry was sent, and each count was rolled back.",
            shows="'The page at .*'failures': 0",
            right=True,
        ),
        Choice(
            "No text, and 0 failures: the rollback cancels the retry too.",
            "The retry's message is in the broker, which is no part of the transaction.",
            shows="'text': '', 'failures': 0",
        ),
    ],
)

swallowed_on_django_db = Question(
    "The site is down once. What is the result at first, and what is it after the retry?",
    [
        Choice(
            "`'gave up'` both times.",
            "That is what Redis does. Each backend decides for itself whether to keep a SUCCESS.",
            shows="at first: 'gave up'\nlater: +'gave up'",
        ),
        Choice(
            "`'gave up'`, and then `'done'`.",
            "`django-db` writes over the row, whatever it held.",
            shows="at first: 'gave up'\nlater: +'done'",
            right=True,
        ),
        Choice(
            "`'done'` both times.",
            "The handler still swallows `Retry`, so attempt 1 still ends as a SUCCESS.",
            shows="at first: 'done'",
        ),
    ],
)

_A, _B, _C, _D = (f"https://example.com/{name}" for name in "abcd")
_LINKS = ["https://example.com/x", "https://example.com/y"]

# Returns None if the order went as promised, or else how it did not.
_Check = Callable[[Run, Seen], str | None]


@dataclass(frozen=True)
class _Order:
    about: str  # what a reason calls it
    call: str  # of a method of `Caller`
    checks: Sequence[_Check]


def _of_the_run(promise: Promise) -> _Check:
    return lambda run, seen: promise(run)


def _ended(state: str, error: str = "") -> _Check:
    def check(run: Run, seen: Seen) -> str | None:
        stored = run.trace.backend[seen.task_id]
        if stored.state == state and stored.value.startswith(error):
            return None
        return f"the result is {stored}, and should be {state} {error}".strip()

    return check


def _has_one_row(run: Run, seen: Seen) -> str | None:
    return None if len(seen.rows) == 1 else f"the page has {len(seen.rows)} rows, and not one"


def _counted(failures: int) -> _Check:
    def check(run: Run, seen: Seen) -> str | None:
        found = seen.rows[0]["failures"]
        return None if found == failures else f"failures is {found}, and should be {failures}"

    return check


def _saved(url: str) -> _Check:
    def check(run: Run, seen: Seen) -> str | None:
        [row] = seen.rows
        if row["text"] != f"The page at {url}":
            return "the page's text was not saved"
        if row["links"] != _LINKS:
            return f"the saved links are {_listed(row['links'])}, and should be {_listed(_LINKS)}"
        return None

    return check


def _nothing_saved(run: Run, seen: Seen) -> str | None:
    [row] = seen.rows
    if row["text"]:
        return "the text was saved without all of the links"
    return "links were saved without the text" if row["links"] else None


def _listed(urls: Sequence[str]) -> str:
    return f"[{', '.join(map(story.short_url, urls))}]"


def _retried(times: int) -> _Check:
    def check(run: Run, seen: Seen) -> str | None:
        found = len(run.trace.about(seen.sent).retries)
        return None if found == times else f"it sent {found} retries, and should send {times}"

    return check


def _sent_after_the_commit(run: Run, seen: Seen) -> str | None:
    if seen.sent_before_commit:
        return "the task was sent before the commit"
    return None if seen.sent else "no task was sent"


def _returned_its_id(run: Run, seen: Seen) -> str | None:
    return None if seen.task_id in seen.sent else "submit did not return the id of a new task"


def _left_nothing(run: Run, seen: Seen) -> str | None:
    if seen.sent:
        return "a task was sent all the same"
    return "its row is still there" if seen.rows else None


def _outage(about: str, url: str, *answers: str, earlier_failures: int = 0) -> _Order:
    fetched = answers[-1] == "ok"
    return _Order(
        about,
        f"crawl(crawl, {url!r}, {answers!r}, {_LINKS!r}, {earlier_failures})",
        [
            _has_one_row,
            _retried(len(answers) - 1),
            _of_the_run(must.requested(url, at_least=len(answers), at_most=len(answers))),
            _counted(earlier_failures + answers.count("down")),
            _saved(url) if fetched else _nothing_saved,
            _ended("SUCCESS") if fetched else _ended("FAILURE", "SiteDown"),
        ],
    )


def _refusal(about: str, url: str, links: list[str]) -> _Order:
    return _Order(
        about,
        f"crawl(crawl, {url!r}, ['ok'], {links!r}, 0)",
        [_has_one_row, _nothing_saved, _ended("FAILURE")],
    )


def _request(about: str, url: str, commits: bool = True) -> _Order:
    checks: list[_Check] = [_left_nothing]
    if commits:
        checks = [_sent_after_the_commit, _returned_its_id, _has_one_row, _saved(url)]
        checks += [_ended("SUCCESS")]
    return _Order(about, f"request(submit, {url!r}, {_LINKS!r}, {commits})", checks)


def _situation(name: str, *orders: _Order) -> Situation:
    caller = "from retrylab.course._django_orders import Caller\ncaller = Caller(settle)\n"
    for number, order in enumerate(orders):
        caller += f"order_{number} = caller.{order.call}\n"

    def kept(run: Run) -> str | None:
        for number, order in enumerate(orders):
            seen = Seen.from_json(run.names[f"order_{number}"])
            for check in order.checks:
                if reason := check(run, seen):
                    return f"for {order.about}, {reason}" if order.about else reason
        return None

    return Situation(
        name,
        caller,
        [must.no_retry_swallowed, kept],
        most_attempts=8 * len(orders),
        expects_a_task=False,  # `kept` says which order sent none
    )


keep_the_count = Exercise(
    situations=[
        _situation("One failure", _outage("", _A, "down", "ok")),
        _situation(
            "Outages, and writes that the database refuses",
            _outage("a site that stays down", _A, "down", "down", "down"),
            _outage("a page that has failed before", _B, "down", "down", "ok", earlier_failures=3),
            _refusal("a link that cannot be saved", _C, [_LINKS[0], REFUSED, _LINKS[1]]),
            _refusal("a text that cannot be saved", REFUSED, _LINKS),
            _outage("a healthy site", _D, "ok"),
        ),
        _situation(
            "Three requests",
            _request("a request that commits", _A),
            _request("a request that is rolled back", _B, commits=False),
            _request("the request after that", _C),
        ),
    ],
)
