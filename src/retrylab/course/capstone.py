"""Capstone: the incident. tests/course/test_capstone.py walks through its five repairs."""

from retrylab.course._capstone_grader import the_incident
from retrylab.course.model import Choice, Lesson, Question

__all__ = ["the_incident"]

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
