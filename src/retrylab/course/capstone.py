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
        "Read the incident aloud and reproduce it. Then let pairs work, and ask each for the"
        " symptom that they are on, not the fault."
    ),
    wrong_predictions=(
        "Some blame the second crawl, which does no harm. On `/news`, most spot the broad handler"
        " or the dedupe mark, and predict that lesson's symptom. Both faults are real, and neither"
        " has had a chance to happen yet."
    ),
    discuss="After which repair would you have closed the incident, if there were no grader?",
    cut_when_late=(
        "Stop after the third repair, and read the folded post-mortem together. Leave"
        ' "When a crawl outlasts its claims" for afterwards.'
    ),
    symptoms={
        "Each repair of a task brings a new symptom": (
            "One fault kept the code that holds the next from ever running."
        ),
        "A long crawl never ends, and fetches the same pages again and again": (
            "Its only record of a finished page is a lock that expires. Add a mark that lasts."
        ),
    },
)

two_crawls = Question(
    "Two crawls overlap, one from the home page and one from `/news`. What happens?",
    [
        Choice(
            "Each skips what the other has seen, and `/news/today` is never fetched.",
            "One task does skip `/news`. But the other fetches it, and follows its link.",
            shows=r"requests: 0",
        ),
        Choice(
            "Every page is fetched once, and marked ok.",
            "`SADD` checks and marks in one atomic command, so exactly one task gets each page.",
            shows=r"\A(.*requests: 1 +mark: ok\n){3}",
            right=True,
        ),
        Choice(
            "`/news` and the page behind it are fetched twice.",
            "Both crawls use the same set, `seen`.",
            shows=r"requests: 2",
        ),
    ],
)

what_becomes_of_news = Question(
    "`/news` is down for its first request only. What does the crawl make of it?",
    [
        Choice(
            "It is asked twice, and ends up marked ok.",
            "That takes a retry that is sent, and that gets as far as the site. Follow one from"
            " `back_off` onwards.",
            shows=r"example.com/news: ok",
        ),
        Choice(
            "A retry is sent, and skips the page.",
            "Keep that thought for later. Something else goes wrong sooner.",
            shows=r"attempt 2",
        ),
        Choice(
            "It is asked once and marked failed, and no retry is sent.",
            "The timeline shows why, although the worker's log does not.",
            shows=r"(?s)\A(?!.*attempt 2).*example.com/news: failed",
            right=True,
        ),
        Choice(
            "Its task ends in FAILURE, with a traceback in the log.",
            "That would have been noticed long ago. Look for a way that an exception could get"
            " out of `crawl`.",
            shows=r"FAILURE",
        ),
    ],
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
        require(fetches <= 1, f"{page} was fetched more than once")
        require("gone" not in answers[:-1], f"{page} answered 404, and was asked again")
        require(len(answers) <= REQUESTS_PER_PAGE, f"{page} was asked {len(answers)} times")


def _waits_as_asked(crawl: Order, page: Page) -> None:
    url = short_url(page.url)
    with adding_to_reasons(f"at {url}, "):
        checks.waits_as_asked(crawl.for_url(page.url), page)
    requests = [asked for asked in crawl.trace.of(story.Requested) if asked.url == page.url]
    for first, second in pairwise(requests):
        before, after = (crawl.trace.deliveries[asked.strand] for asked in (first, second))
        require(
            first.answer != "busy" or before.is_retried_by(after.message),
            f"{url} asked for a pause, and was asked again before the retry was due",
        )


def _has_requests_left(answers: Sequence[str]) -> bool:
    """Return whether a page that has given these answers should be asked again."""
    return not answers or (answers[-1] in WORTH_RETRYING and len(answers) < REQUESTS_PER_PAGE)


def _tries_again(trace: Trace) -> None:
    for url, attempt in _last_attempts(trace).items():
        if _has_requests_left(answers := story.answers(trace, url)):
            answered = f"{short_url(url)} answered {WORTH_RETRYING[answers[-1]]}"
            require(attempt.retries_sent, f"{answered}, and no retry reached the queue")
    for attempt in trace.attempts:
        too_soon = [short_url(url) for url in story.marked_failed_while_retrying(attempt)]
        if too_soon:
            raise BrokenPromise(f"{too_soon[0]} was marked failed while a retry was on its way")


def _records_agree(trace: Trace) -> None:
    for url, attempt in _last_attempts(trace).items():
        page, mark = short_url(url), next(reversed(story.marks(trace, url)), None)
        result = trace.backend[attempt.message.task_id]
        # The starter returns 'gave up', and that is none of the lesson's five faults.
        gave_up = must.is_failure(result) or _returned(result, "gave up")
        agrees = _returned(result, "fetched") if mark == "ok" else gave_up
        said = f"is marked {mark or 'neither ok nor failed'}"
        require(mark and agrees, f"{page} {said}, and the backend says {result}")
        fetched = story.answers(trace, url)[-1] in must.PAGE_GIVEN
        was = "fetched" if fetched else "never fetched"
        require(fetched == (mark == "ok"), f"{page} was {was}, and {said}")


def _duplicates_skip(trace: Trace) -> None:
    owners = {attempt.message.task_id for attempt in _last_attempts(trace).values()}
    for task_id, message in _crawls(trace).items():
        result = trace.backend[task_id]
        require(
            task_id in owners or _returned(result, "skipped"),
            f"crawl({message.arguments}) fetched nothing, and the backend says {result}",
        )


def _reports_outages(urls: Sequence[str]) -> None:
    client = unrecorded_client()  # the list is read, since a pipeline's commands are not recorded
    reported = client.lrange("outages", 0, -1) if client.type("outages") == "list" else []
    for url in [*urls, *reported]:
        page = short_url(url)
        require(url in reported, f"{page} failed every attempt, and nobody was told")
        require(url in urls, f"{page} was reported as an outage, and did not have one")
        require(reported.count(url) == 1, f"the outage of {page} was reported more than once")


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
    require(not missing, f"the crawl ended with pages missing: {', '.join(missing)}")
    _records_agree(trace)
    _duplicates_skip(trace)
    _reports_outages(outages)
    stored = {write.task_id for write in trace.of(ev.Wrote) if write.stored}
    unread = len(stored - _crawls(trace).keys())
    require(not unread, f"the backend holds {counted(unread, 'result')} that nobody will read")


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
