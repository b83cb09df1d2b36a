"""Capstone: the incident. tests/course/test_capstone.py walks through its five repairs."""

from collections.abc import Sequence

from retrylab.course import _capstone_promises as crawl_must
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Situation, WrongRepair

lesson = Lesson(
    minutes=40,
    show_live=(
        "Read the incident aloud and reproduce it. Then let pairs work, and ask each for the"
        " symptom that they are on, not the fault."
    ),
    wrong_predictions=(
        "Most spot the broad handler or the dedupe mark, and predict that lesson's symptom. Both"
        " faults are real, and neither has had a chance to happen yet."
    ),
    discuss="After which repair would you have closed the incident, if there were no grader?",
    cut_when_late="Stop after the third repair, and read the folded post-mortem together.",
    symptoms={
        "Each repair of a task brings a new symptom": (
            "One fault kept the code that holds the next from ever running."
        ),
    },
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

HOME = "https://example.com/"
NEWS, TODAY, SHOP, SALE = (HOME + path for path in ("news", "news/today", "shop", "shop/sale"))
_LINKS = {HOME: [NEWS, SHOP], NEWS: [TODAY], TODAY: [HOME], SHOP: [SALE], SALE: []}

_CRAWL = f"crawl.delay({HOME!r})\n"
_TWO_CRAWLS = f"{_CRAWL}site.wait_until_held({HOME!r})\n{_CRAWL}settle()\nsite.release({HOME!r})"


def _night(
    name: str,
    answers: dict[str, list[str]],
    reachable: Sequence[str],
    outages: Sequence[str] = (),
    caller: str = _CRAWL,
    options: str = "",
) -> Situation:
    scripts = [
        f"site.script({url!r}, *{answers.get(url, ['ok'])!r}, links={links!r},"
        f" retry_after={crawl_must.RETRY_AFTER})"
        for url, links in _LINKS.items()
    ]
    promises = [
        crawl_must.no_storm,
        must.one_retry_at_a_time,
        must.nothing_left_waiting,
        crawl_must.waits_as_asked,
        crawl_must.tries_again,
        crawl_must.no_false_alarm,
        crawl_must.fetches(reachable),
        crawl_must.records_agree,
        crawl_must.duplicates_skip,
        crawl_must.reports_outages(outages),
        crawl_must.nothing_unread,
    ]
    return Situation(name, "\n".join([*scripts, caller]), promises, options, most_attempts=16)


_REPAIRED = """\
from celery.exceptions import MaxRetriesExceededError, Retry
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site

@app.task(ignore_result=True)
def report_outage(url):
    redis_client.rpush("outages", url)

@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not self.request.retries and not redis_client.sadd("seen", url):
        return "skipped"
    try:
        try:
            page = site.get(url)
        except (SiteDown, RateLimited) as err:
            self.retry(countdown=getattr(err, "retry_after", 0.2))
        for link in page.links:
            crawl.delay(link)
        mark_ok(url)
        return "fetched"
    except Retry:
        raise
    except MaxRetriesExceededError:
        report_outage.delay(url)
        mark_failed(url)
        return "gave up"
    except Exception:
        mark_failed(url)
        return "gave up"
"""
_CHECK = 'not self.request.retries and not redis_client.sadd("seen", url)'


def _spoiled(breaks: str, *edits: tuple[str, str]) -> WrongRepair:
    """A crawler that is right but for these edits."""
    code = _REPAIRED
    for old, new in edits:
        code = code.replace(old, new)
    return WrongRepair(code, breaks)


the_incident = Exercise(
    situations=[
        _night("A quiet night", {SALE: ["gone"]}, reachable=[HOME, NEWS, TODAY, SHOP]),
        _night("A bad minute", {NEWS: ["down", "ok"], SHOP: ["busy", "ok"]}, reachable=[*_LINKS]),
        _night(
            "A long outage",
            {TODAY: ["down"], SALE: ["busy"]},
            reachable=[HOME, NEWS, SHOP],
            outages=[TODAY, SALE],
        ),
        _night(
            "Two crawls at once",
            {HOME: ["hold", "ok"]},
            reachable=[*_LINKS],
            caller=_TWO_CRAWLS,
            options="--concurrency 2",
        ),
    ],
    starter_breaks="answered 503, and no retry reached the queue",
    other_solution="""\
from retrylab.crawler import FetchError, NotFound, mark_failed, mark_ok, site

@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        page = site.get(url)
    except FetchError as err:
        if not isinstance(err, NotFound):
            if self.request.retries < self.max_retries:
                redis_client.srem("seen", url)
                raise self.retry(countdown=getattr(err, "retry_after", 0.2))
            redis_client.lpush("outages", url)
        mark_failed(url)
        raise
    mark_ok(url)
    for link in page.links:
        if not redis_client.sismember("seen", link):
            crawl.delay(url=link)
    return "fetched"
""",
    wrong_repairs={
        "delete the dedupe mark": _spoiled("still going after", (_CHECK, "False")),
        "mark after the work": _spoiled(
            "Two crawls at once: example.com/ was fetched more than once",
            (_CHECK, 'redis_client.sismember("seen", url)'),
            ("mark_ok(url)", 'mark_ok(url); redis_client.sadd("seen", url)'),
        ),
        "retry for ever": _spoiled("still going after", ("max_retries=2", "max_retries=None")),
        "retry every error": _spoiled(
            "answered 404, and was asked again", ("(SiteDown, RateLimited)", "Exception")
        ),
        "never retry": _spoiled("no retry reached the queue", ("max_retries=2", "max_retries=0")),
        "name the delay timeout": _spoiled("180 s away", ("countdown=", "timeout=")),
        "ignore the rate limit": _spoiled(
            "asked for a pause", ('getattr(err, "retry_after", 0.2)', "0.1")
        ),
        "catch Retry, and return the expected value": _spoiled(
            "is marked failed, and the backend says SUCCESS 'fetched'",
            ("        raise\n", '        return "fetched"\n'),
        ),
        "report every failure": _spoiled(
            "reported as an outage, and did not have one",
            ("except MaxRetriesExceededError", "except Exception"),
        ),
        "delete the report": _spoiled("nobody was told", ("report_outage.delay(url)", "pass")),
        "ignore every result": _spoiled(
            "the backend says PENDING", ("bind=True", "bind=True, ignore_result=True")
        ),
    },
)
