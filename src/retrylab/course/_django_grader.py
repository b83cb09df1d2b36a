"""The grader of "In a Django project". Django is imported late, as in `_django_database`."""

from collections.abc import Sequence
from typing import Any

from retrylab.course._django_database import empty_database
from retrylab.course._site import FOURTH_URL, OTHER_URL, THIRD_URL, URL, Page, listed
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import Step, about, situation, step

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
