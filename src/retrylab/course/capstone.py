"""Capstone: the incident. tests/course/test_capstone.py walks through its five repairs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from retrylab.cells.redis_client import unrecorded_client
from retrylab.course import _retry_checks as checks
from retrylab.course._site import WORTH_RETRYING, Page
from retrylab.course.model import Choice, Lesson, Question
from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.draw.names import counted
from retrylab.grading import promises as must
from retrylab.grading.caller import BrokenPromise, Caller, Order, adding_to_reasons, require
from retrylab.grading.exercise import Exercise, Situation
from retrylab.grading.steps import situation, step
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Stored, Trace

lesson = Lesson(
    minutes=40,
    show_live=(
        "Read the incident aloud and reproduce it. Then let people work in pairs. Ask each pair"
        " which symptom they are working on, and not which fault."
    ),
    wrong_predictions=(
        "Some blame the second crawl, which does no harm. On `/news`, most spot the broad handler"
        " or the dedupe mark, and predict a swallowed or skipped retry. Both faults are real, but"
        " neither shows until a retry is sent."
    ),
    discuss="After which fix would you have closed the incident, if there were no grader?",
    cut_when_late=(
        "Stop after the third fix, and read the folded post-mortem together. Leave"
        ' "When a crawl outlasts its claims" for afterwards.'
    ),
    symptoms={
        "Each fix to a task brings a new symptom": (
            "The first fault stopped the code with the next fault from ever running.",
            "Make it happen again",
        ),
        "A long crawl never ends, and fetches the same pages again and again": (
            "Its only record of a finished page is a lock that expires. Add a mark that lasts.",
            "When a crawl outlasts its claims",
        ),
    },
)

two_crawls = Question(
    "The home page links to `/news`, which links to `/news/today`. Two crawls run at once, one"
    " from the home page and one from `/news`. What happens?",
    [
        Choice(
            "`/news/today` is never fetched.",
            "One of the two tasks for `/news` does skip it. But the other task fetches it, and"
            " follows its link to `/news/today`.",
            shows=r"requests: 0",
        ),
        Choice(
            "Every page is fetched exactly once.",
            "`SADD` checks for the URL and adds it in one atomic command, so exactly one task"
            " gets each page.",
            shows=r"\A(.*requests: 1 +mark: ok\n){3}",
            right=True,
        ),
        Choice(
            "`/news` and `/news/today` are fetched twice.",
            "Both crawls do send a task for `/news`. But they share the set `seen`, so the second"
            " task finds the URL there and skips it.",
            shows=r"requests: 2",
        ),
    ],
    code="""\
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = download(self, url)
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    ...
""",
)

what_becomes_of_news = Question(
    "`/news` is down for its first request only. What does the crawler do with that page?",
    [
        Choice(
            "It sends a retry, which fetches the page.",
            "The code is meant to retry, but the call to `retry` raised `TypeError` before it"
            " sent anything.",
            shows=r"example.com/news: ok",
        ),
        Choice(
            "It sends a retry, which skips the page.",
            "There was no second attempt, because the call to `retry` raised `TypeError` before it"
            " sent anything.",
            shows=r"attempt 2",
        ),
        Choice(
            "It sends no retry, and the task returns.",
            "The call to `retry` raised `TypeError`, and the broad handler caught it.",
            shows=r"(?s)\A(?!.*attempt 2).*example.com/news: failed",
            right=True,
        ),
        Choice(
            "It sends no retry, and the task fails.",
            "The call to `retry` raised `TypeError`, which would have failed the task. But the"
            " broad handler caught it, and returned.",
            shows=r"FAILURE",
        ),
    ],
    code="""\
def back_off(task, err):
    wait = getattr(err, "retry_after", 60)
    task.retry(wait, exc=err)

def download(task, url):
    ...
    except (SiteDown, RateLimited) as err:
        back_off(task, err)

def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = download(self, url)
        ...
    except Exception:
        mark_failed(url)
        return "gave up"
""",
)

# The grader judges a whole crawl. It reports symptoms, and never causes.
HOME = "https://example.com/"
NEWS, TODAY, SHOP, SALE = (HOME + path for path in ("news", "news/today", "shop", "shop/sale"))
_LINKS = {HOME: [NEWS, SHOP], NEWS: [TODAY], TODAY: [HOME, SHOP, SALE], SHOP: [SALE], SALE: []}

REQUESTS_PER_PAGE = 3
_LONG_PAUSE = 900  # a claim on a page must outlast two of these


def _no_storm(trace: Trace) -> None:
    for url in _last_attempts(trace):
        answers, page = story.answers(trace, url), short_url(url)
        fetches = sum(answer in must.PAGE_GIVEN for answer in answers)
        require(fetches <= 1, f"{page} should be fetched once, but it was fetched {fetches} times")
        reason = f"{page} is gone and should be requested once, but it was requested again"
        require("gone" not in answers[:-1], reason)
        reason = f"{page} should get at most three requests, but it got {len(answers)}"
        require(len(answers) <= REQUESTS_PER_PAGE, reason)


def _waits_as_asked(crawl: Order, page: Page) -> None:
    url = short_url(page.url)
    with adding_to_reasons(f"at {url}, "):
        checks.waits_as_asked(crawl.for_url(page.url), page)
    requests = [asked for asked in crawl.trace.of(story.Requested) if asked.url == page.url]
    for first, second in pairwise(requests):
        before, after = (crawl.trace.deliveries[asked.strand] for asked in (first, second))
        require(
            first.answer != "busy" or before.is_retried_by(after.message),
            f"the crawler should wait as long as {url} asked, but it requested the page again"
            " before the retry was due",
        )


def _has_requests_left(answers: Sequence[str]) -> bool:
    """Return whether a page that has given these answers should be asked again."""
    return not answers or (answers[-1] in WORTH_RETRYING and len(answers) < REQUESTS_PER_PAGE)


def _tries_again(trace: Trace) -> None:
    for url, attempt in _last_attempts(trace).items():
        if _has_requests_left(answers := story.answers(trace, url)):
            answered = f"{short_url(url)} answered {WORTH_RETRYING[answers[-1]]}"
            reason = f"{answered} and should be retried, but no retry reached the queue"
            require(attempt.retries_sent, reason)
    for attempt in trace.attempts:
        too_soon = [short_url(url) for url in story.marked_failed_while_retrying(attempt)]
        if too_soon:
            raise BrokenPromise(
                f"{too_soon[0]} should be marked failed only once no retry is coming, but it was"
                " marked failed while a retry was on its way"
            )


def _records_agree(trace: Trace) -> None:
    for url, attempt in _last_attempts(trace).items():
        page, mark = short_url(url), next(reversed(story.marks(trace, url)), None)
        result = trace.backend[attempt.message.task_id]
        # The starter returns 'gave up', and that is none of the lesson's five faults.
        gave_up = must.is_failure(result) or _returned(result, "gave up")
        agrees = _returned(result, "fetched") if mark == "ok" else gave_up
        said = f"is marked {mark or 'neither ok nor failed'}"
        found = f"{page} {said}, and the backend says {result}"
        require(mark and agrees, f"the bookkeeping should agree with the backend, but {found}")
        fetched = story.answers(trace, url)[-1] in must.PAGE_GIVEN
        was, due = ("fetched", "ok") if fetched else ("never fetched", "failed")
        require(mark == due, f"{page} was {was} and should be marked {due}, but it {said}")


def _duplicates_skip(trace: Trace) -> None:
    owners = {attempt.message.task_id for attempt in _last_attempts(trace).values()}
    for task_id, message in _crawls(trace).items():
        result = trace.backend[task_id]
        require(
            task_id in owners or _returned(result, "skipped"),
            f"crawl({message.arguments}) fetched nothing and should return 'skipped', but the"
            f" backend says {result}",
        )


def _reports_outages(urls: Sequence[str]) -> None:
    client = unrecorded_client()  # the list is read, since a pipeline's commands are not recorded
    reported = client.lrange("outages", 0, -1) if client.type("outages") == "list" else []
    for url in [*urls, *reported]:
        page = short_url(url)
        reason = f"outages should be reported, but {page} failed every attempt, and nobody was told"
        require(url in reported, reason)
        reason = f"only a page that uses up its retries should be reported, but {page} was too"
        require(url in urls, reason)
        count = reported.count(url)
        require(count == 1, f"{page} should be reported once, but it was reported {count} times")


def _last_attempts(trace: Trace) -> dict[str, Attempt]:
    """Return, for each URL, the last attempt that asked for it."""
    return {asked.url: trace.deliveries[asked.strand] for asked in trace.of(story.Requested)}


def _crawls(trace: Trace) -> dict[str, ev.Published]:
    """Return the tasks that have the name of the first, whatever that is."""
    name = next(iter(trace.tasks.values())).task
    return {task_id: sent for task_id, sent in trace.tasks.items() if sent.task == name}


def _returned(result: Stored, text: str) -> bool:
    return (result.state, result.value) == ("SUCCESS", repr(text))


@step
def _crawl(
    caller: Caller, *pages: Page, outages: Sequence[str] = (), second_crawl_after: int = 0
) -> None:
    """Crawl these pages from the home page, and check every promise."""
    for page in pages:
        page.script()
    caller["crawl"].delay(HOME)
    if second_crawl_after:
        caller["crawl"].apply_async([NEWS], countdown=second_crawl_after)
    crawl = caller.wait_for_all(HOME)
    trace = crawl.trace
    _no_storm(trace)
    must.send_one_retry_at_a_time(crawl)
    for page in pages:
        _waits_as_asked(crawl, page)
    _tries_again(trace)
    missing = [short_url(p.url) for p in pages if _has_requests_left(story.answers(trace, p.url))]
    reason = "every page that can be reached should be fetched, but the crawl ended with pages"
    require(not missing, f"{reason} missing: {', '.join(missing)}")
    _records_agree(trace)
    _duplicates_skip(trace)
    _reports_outages(outages)
    stored = {write.task_id for write in trace.of(ev.Wrote) if write.stored}
    unread = len(stored - _crawls(trace).keys())
    found = f"the backend also holds {counted(unread, 'result')} that nobody will read"
    require(not unread, f"only `crawl` should store results, but {found}")


def _night(
    name: str, *troubled: Page, outages: Sequence[str] = (), second_crawl_after: int = 0
) -> Situation:
    """Return a crawl of the five pages, all healthy but these."""
    pages = {url: Page(url) for url in _LINKS} | {page.url: page for page in troubled}
    linked = [replace(page, links=_LINKS[url]) for url, page in pages.items()]
    crawl = _crawl(*linked, outages=outages, second_crawl_after=second_crawl_after)
    return situation(name, crawl, most_attempts=24)


the_incident = Exercise(
    situations=[
        _night("A quiet night", Page(SALE, "gone")),
        _night(
            "A bad minute",
            Page(NEWS, "down ok"),
            Page(SHOP, "busy ok", retry_after=30),
            Page(SALE, "down gone"),
        ),
        # A link to /shop turns up long after the crawler has given up on it.
        _night(
            "A long outage",
            Page(NEWS, "busy ok", retry_after=_LONG_PAUSE),
            Page(SHOP, "down"),
            Page(SALE, "busy"),
            outages=[SHOP, SALE],
        ),
        _night(
            "A second crawl during a long pause",
            Page(NEWS, "busy busy ok", retry_after=_LONG_PAUSE),
            second_crawl_after=2 * _LONG_PAUSE - 60,
        ),
        # A link back to the home page turns up after an hour and a half.
        _night(
            "A night of long pauses",
            *(Page(url, "busy busy ok", retry_after=_LONG_PAUSE) for url in (HOME, NEWS, TODAY)),
        ),
        # Its error is no FetchError. No promise forbids another try, so one would succeed.
        situation("A page that cannot be decoded", _crawl(Page(HOME, "garbled ok"))),
        situation("Two crawls at once", _crawl(Page(HOME)), faults=("rival",)),
    ],
)
