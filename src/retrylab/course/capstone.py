"""Capstone: the incident. tests/course/test_capstone.py walks through its five repairs."""

from collections.abc import Sequence

from retrylab.course import _capstone_promises as crawl_must
from retrylab.course.model import Choice, Lesson, Question
from retrylab.grading import promises as must
from retrylab.grading.exercise import Exercise, Situation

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
)
