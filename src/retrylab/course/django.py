"""In a Django project. The project is `notebooks/djangocrawler`."""

from collections.abc import Sequence
from typing import Any

from retrylab.course._django_database import empty_database, use_the_labs_database
from retrylab.course._site import FOURTH_URL, OTHER_URL, THIRD_URL, URL, Page, listed
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import Step, about, situation, step

__all__ = ["empty_database", "use_the_labs_database"]  # for the notebook and the project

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

# Django is imported late, as in `_django_database`.
LINKS = ["https://example.com/x", "https://example.com/y"]
REFUSED = "https://example.com/refused"  # neither a link to it, nor its text, can be saved

_TRIGGERS = [
    f"""CREATE TRIGGER refuse_link BEFORE INSERT ON pages_link WHEN NEW.url = '{REFUSED}'
    BEGIN SELECT RAISE(ABORT, 'the database refuses this link'); END""",
    f"""CREATE TRIGGER refuse_text BEFORE UPDATE ON pages_page
    WHEN NEW.url = '{REFUSED}' AND NEW.text != ''
    BEGIN SELECT RAISE(ABORT, 'the database refuses this text'); END""",
]


def _new_database(caller: Caller) -> None:
    from django.db import connection

    empty_database()
    with connection.cursor() as cursor:
        for trigger in _TRIGGERS:
            cursor.execute(trigger)


def _pages() -> Any:
    from django.apps import apps

    return apps.get_model("pages", "Page").objects


def _only_row(url: str) -> Any:
    rows = list(_pages().filter(url=url))
    require(len(rows) == 1, f"the page has {len(rows)} rows, and not one")
    return rows[0]


def _is_saved(row: Any) -> None:
    require(row.text == f"The page at {row.url}", "the page's text was not saved")
    links = sorted(link.url for link in row.links.all())
    require(links == LINKS, f"the saved links are {listed(links)}, and should be {listed(LINKS)}")


def _is_not_saved(row: Any) -> None:
    require(not row.text, "the text was saved without all of the links")
    require(not row.links.exists(), "links were saved without the text")


def _ends_in(order: Order, ending: str) -> None:
    stored = order.stored
    require(str(stored).startswith(ending), f"the result is {stored}, and should be {ending}")


def _crawl(caller: Caller, page: Page, failures: int = 0) -> Order:
    """Send the task for a row that is committed already."""
    row = _pages().create(url=page.script(), failures=failures)
    return caller.order_with(page.url, lambda: caller["crawl"].delay(row.pk).id)


@step
def _outage(caller: Caller, url: str, answers: str, earlier_failures: int = 0) -> None:
    order = _crawl(caller, Page(url, answers, links=LINKS), earlier_failures)
    row, requests = _only_row(url), len(answers.split())
    sent = len(order.trace.retries)
    require(sent == requests - 1, f"it sent {sent} retries, and should send {requests - 1}")
    must.request(order, requests, requests)
    failures = earlier_failures + answers.count("down")
    require(row.failures == failures, f"failures is {row.failures}, and should be {failures}")
    if answers.endswith("ok"):
        _is_saved(row)
        _ends_in(order, "SUCCESS")
    else:
        _is_not_saved(row)
        _ends_in(order, "FAILURE SiteDown")


@step
def _refused_write(caller: Caller, url: str, links: Sequence[str]) -> None:
    order = _crawl(caller, Page(url, links=links))
    _is_not_saved(_only_row(url))
    _ends_in(order, "FAILURE")


@step
def _request(caller: Caller, url: str, commits: bool = True) -> None:
    """Call `submit` as a view would under ATOMIC_REQUESTS."""
    from django.db import transaction

    earlier, before_commit = caller.sent_ids(), set()

    def view() -> str:
        with transaction.atomic():
            task_id = str(caller["submit"](url))
            before_commit.update(caller.sent_ids() - earlier)
            transaction.set_rollback(not commits)
        return task_id

    order = caller.order_with(Page(url, links=LINKS).script(), view)
    if commits:
        require(not before_commit, "the task was sent before the commit")
        require(order.trace.tasks, "no task was sent")
        require(order.task_id in order.trace.tasks, "submit did not return the id of a new task")
        _is_saved(_only_row(url))
        _ends_in(order, "SUCCESS")
    else:
        require(not order.trace.tasks, "a task was sent all the same")
        require(not _pages().filter(url=url).exists(), "its row is still there")


def _situation(name: str, *orders: Step) -> Situation:
    return situation(
        name,
        _new_database,
        *orders,
        promises=[must.not_swallow_a_retry],
        most_attempts=8 * len(orders),
        expects_a_task=False,  # the steps say which order sent none
    )


keep_the_count = Exercise(
    situations=[
        _situation("One failure", _outage(URL, "down ok")),
        _situation(
            "Outages, and writes that the database refuses",
            about("a site that stays down", _outage(URL, "down down down")),
            about("a page that has failed before", _outage(OTHER_URL, "down down ok", 3)),
            about(
                "a link that cannot be saved",
                _refused_write(THIRD_URL, [LINKS[0], REFUSED, LINKS[1]]),
            ),
            about("a text that cannot be saved", _refused_write(REFUSED, LINKS)),
            about("a healthy site", _outage(FOURTH_URL, "ok")),
        ),
        _situation(
            "Three requests",
            about("a request that commits", _request(URL)),
            about("a request that is rolled back", _request(OTHER_URL, commits=False)),
            about("the request after that", _request(THIRD_URL)),
        ),
    ],
)
