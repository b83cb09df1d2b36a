"""In a Django project. The project is `notebooks/djangocrawler`."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from retrylab.course._django_database import empty_database, use_the_labs_database
from retrylab.course._site import FOURTH_URL, LONGER_URL, OTHER_URL, THIRD_URL, URL, Page, listed
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler.story import short_url
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.caller import Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import Step, about, situation, step

__all__ = ["empty_database", "use_the_labs_database"]  # for the notebook and the project

lesson = Lesson(
    minutes=25,
    show_live="Run the retry inside `atomic`, and point at the ROLLBACK in its timeline.",
    wrong_predictions=(
        "Many expect `delay_on_commit` to return a handle, since it looks like `delay`. Those who"
        " know that an exception rolls back a transaction may think that it cancels the retry too."
    ),
    discuss="Which of your views and receivers send a task while a transaction is open?",
    cut_when_late="The section on a request that fails.",
    symptoms={
        "A task raises `DoesNotExist: Page matching query does not exist.` for a row that exists": (
            "It was sent with `delay()` inside a transaction, and ran before the commit.",
            "Sending from a transaction",
        ),
        "`'NoneType' object has no attribute 'id'`, after `delay_on_commit`": (
            "Nothing has been sent yet, so it returns None. Generate the task's id yourself.",
            "Sending from a transaction",
        ),
        "`EncodeError: Object of type Page is not JSON serializable`": (
            "A model instance was passed as an argument. Pass its primary key.",
            "Pass the primary key",
        ),
        "An edit to a row is undone a moment later": (
            "A task saved a copy of the row that was made before the edit.",
            "Pass the primary key",
        ),
        "A Django row was saved, but its task never ran": (
            "The process died, or the broker was down, between the commit and the send.",
            "A row whose task was never sent",
        ),
        "A periodic job resends the same failing row, with a new alert each time": (
            "A row that failed permanently looks unfinished. Count the resends in the row.",
            "A row whose task was never sent",
        ),
        "A Django task retries, but what it saved before the retry is missing": (
            "`Retry` was raised inside `transaction.atomic`, which rolled the writes back.",
            "A retry inside `atomic`",
        ),
        "On `django-db`, a result that was SUCCESS changes later": (
            "A broad handler swallowed `Retry`, and the retry's result replaced the first.",
            "A result can be overwritten",
        ),
        "The table `django_celery_results_taskresult` keeps growing": (
            "Nothing runs `celery.backend_cleanup`, which is what deletes expired rows.",
            "Expired results stay in the table",
        ),
    },
    dropped=["swallowed-on-django-db"],
)

what_on_commit_returns = Question(
    "The next cell calls `delay_on_commit` in place of `delay`. What does that call return?",
    [
        Choice(
            "A result handle, whose state is PENDING.",
            "`delay()` does return a handle. But it has not been called yet, so"
            " `delay_on_commit` has no handle to return.",
            shows="returned: <AsyncResult",
        ),
        Choice(
            "The task's id, as a string.",
            "An id would be useful. But Celery generates the id when it sends the task, and it has"
            " not sent it yet.",
            shows="returned: '",
        ),
        Choice(
            "Nothing: it returns `None`.",
            "It has sent nothing yet, so it has no handle and no id to return.",
            shows="returned: None",
            right=True,
        ),
    ],
    code="""\
with transaction.atomic():
    page = Page.objects.create(url=url)
    result = fetch.delay_on_commit(page.pk)""",
)

after_a_rollback = Question(
    "The first request is rolled back, and the second commits. Which tasks run?",
    [
        Choice(
            "One: the first request's task is never sent.",
            "A rollback discards the calls that were waiting for the commit.",
            shows=r"tasks run: 1\nfetched: +\['https://example.com/b'\]",
            right=True,
        ),
        Choice(
            "Two: the first is sent when its block ends.",
            "The block did end, but the call waits for a commit. The rollback discarded it.",
            shows="tasks run: 2",
        ),
        Choice(
            "Two: the first is sent at the second request's commit.",
            "The requests share a connection, but a waiting call belongs to one transaction. The"
            " rollback discarded it.",
            shows="tasks run: 2",
        ),
    ],
)

retry_in_atomic = Question(
    "The site is down for two attempts, and answers the third. What is in the row at the end?",
    [
        Choice(
            "The text, and 2 failures.",
            "The author meant to count 2 failures. But `save()` does not commit here, and `atomic`"
            " rolls back when `Retry` is raised.",
            shows="'The page at .*'failures': 2",
        ),
        Choice(
            "The text, and 0 failures.",
            "Raising `Retry` rolled back each count, and the retries still ran.",
            shows="'The page at .*'failures': 0",
            right=True,
        ),
        Choice(
            "No text, and 0 failures.",
            "The rollback does undo the count. But it cannot cancel the retry, which is already in"
            " the broker.",
            shows="'text': '', 'failures': 0",
        ),
    ],
    code="""\
with transaction.atomic():
    page = Page.objects.get(pk=page_id)
    try:
        page.text = site.get(page.url).text
    except SiteDown as err:
        page.failures += 1
        page.save(update_fields=["failures"])
        raise self.retry(exc=err, countdown=60)
    page.save(update_fields=["text"])""",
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
    require(len(rows) == 1, f"the page should have one row, but it has {len(rows)}")
    return rows[0]


def _is_saved(row: Any) -> None:
    require(row.text == f"The page at {row.url}", "the page's text should be saved, but it was not")
    links = sorted(link.url for link in row.links.all())
    reason = f"the links {listed(LINKS)} should be saved, but the database has {listed(links)}"
    require(links == LINKS, reason)


def _is_not_saved(row: Any) -> None:
    promise = "the text and the links should be saved together or not at all"
    require(not row.text, f"{promise}, but the text was saved without all of the links")
    require(not row.links.exists(), f"{promise}, but links were saved without the text")


def _is_crawled(order: Order, page: Page, earlier_failures: int = 0) -> None:
    """Check the promises about `crawl`, for a page whose script has one answer for each attempt."""
    row, attempts = _only_row(page.url), len(page.answers.split())
    outages, added = page.answers.count("down"), row.failures - earlier_failures
    is_refused = REFUSED in (page.url, *page.links)
    if not is_refused:  # the promises leave open whether a refused write is retried, or counted
        due, sent = counted(attempts, "attempt"), len(order.trace.retries) + 1
        require(sent == attempts, f"the task should make {due} through the queue, but made {sent}")
        must.request(order, attempts, attempts)
    require(
        added >= outages if is_refused else added == outages,
        f"the site was down {must.times(outages)}, so `failures` should go from {earlier_failures}"
        f" to {earlier_failures + outages}, but it is {row.failures}",
    )
    if is_refused:
        _is_not_saved(row)
        reason = f"the result should be a FAILURE with the database's error, but is {order.stored}"
        require(must.is_failure(order.stored), reason)
    elif page.answers.endswith("ok"):
        _is_saved(row)
        must.begin_with(order.stored, "SUCCESS")
    else:
        _is_not_saved(row)
        must.begin_with(order.stored, "FAILURE SiteDown")


@step
def _crawl(caller: Caller, page: Page, failures: int = 0) -> None:
    """Send the task for a row that is committed already."""
    row = _pages().create(url=page.script(), failures=failures)
    order = caller.order_with(page.url, lambda: caller["crawl"].delay(row.pk).id)
    _is_crawled(order, page, failures)


@step
def _request(caller: Caller, *pages: Page, commits: bool = True) -> None:
    """Call `submit` for each page, as a view would under ATOMIC_REQUESTS."""
    from django.db import transaction

    earlier = caller.sent_ids()
    with transaction.atomic():
        returned = [caller["submit"](page.script()) for page in pages]
        before_commit = caller.sent_ids() - earlier
        transaction.set_rollback(not commits)
    caller.settle()
    sent = caller.sent_ids() - earlier
    if not commits:
        require(not sent, "no task should be sent, but one was")
        require(not _pages().filter(url=pages[0].url), "no row should be left, but one was")
        return
    require(not before_commit, "the task should be sent after the commit, but was sent before it")
    require(sent, "the task should be sent after the commit, but none was sent")
    for page, task_id in zip(pages, returned, strict=True):
        promise = "`submit` should return the id of the task that it sends"
        require(isinstance(task_id, str | UUID), f"{promise}, but returned {_kind_of(task_id)}")
        require(str(task_id) in sent, f"{promise}, but no new task has the id that it returned")
        order = caller.wait_for(page.url, str(task_id))
        with adding_to_reasons(f"at {short_url(page.url)}, " if pages[1:] else ""):
            _is_crawled(order, page)


def _kind_of(value: object) -> str:
    return "None" if value is None else f"an object of type {type(value).__name__}"


def _page(url: str, answers: str = "ok", links: Sequence[str] = LINKS) -> Page:
    return Page(url, answers, links=links)


def _situation(name: str, *orders: Step) -> Situation:
    return situation(
        name,
        _new_database,
        *orders,
        promises=[must.not_swallow_a_retry],
        most_attempts=20 * len(orders),
        expects_a_task=False,  # the steps say which order sent none
    )


_WITH_A_REFUSED_LINK = [LINKS[0], REFUSED, LINKS[1]]

keep_the_count = Exercise(
    situations=[
        _situation("Down once", _crawl(_page(URL, "down ok"))),
        _situation(
            "Outages, and writes that the database refuses",
            about("a site that stays down", _crawl(_page(URL, "down down down"))),
            about("a page that has failed before", _crawl(_page(OTHER_URL, "down down ok"), 3)),
            about(
                "a link that cannot be saved", _crawl(_page(THIRD_URL, "ok", _WITH_A_REFUSED_LINK))
            ),
            about("a text that cannot be saved", _crawl(_page(REFUSED))),
            about(
                "an outage and then a link that cannot be saved",
                _crawl(_page(LONGER_URL, "down ok", _WITH_A_REFUSED_LINK)),
            ),
            about("a healthy site", _crawl(_page(FOURTH_URL))),
        ),
        _situation(
            "Three requests",
            about("a request that commits", _request(_page(URL))),
            about("a request that is rolled back", _request(_page(OTHER_URL), commits=False)),
            about("the request after that", _request(_page(THIRD_URL))),
        ),
        _situation(
            "One request that submits four pages, during an outage",
            _request(
                _page(URL, "down down ok"),
                _page(OTHER_URL, "down down down"),
                _page(THIRD_URL),
                _page(FOURTH_URL, "down ok"),
            ),
        ),
    ],
)
