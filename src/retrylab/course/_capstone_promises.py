"""Promises about a whole crawl. Each reports a symptom, and never its cause."""

from collections.abc import Sequence
from itertools import pairwise

from retrylab.course import _visits as visits
from retrylab.course._visits import Visit
from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading.exercise import Promise
from retrylab.grading.experiment import Run
from retrylab.grading.promises import PAGE_GIVEN, is_giving_up
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.trace import Stored

REQUESTS_PER_PAGE = 3

# The end of each caller. It reads the list itself, since a pipeline's commands are not recorded.
READ_OUTAGES = """\
from retrylab.cells.redis_client import unrecorded_client
settle()
books = unrecorded_client()
outages = "\\n".join(books.lrange("outages", 0, -1)) if books.type("outages") == "list" else ""
"""

_WORTH_RETRYING = {"down": "503", "busy": "429"}


def no_storm(run: Run) -> str | None:
    for url in _last_attempts(run):
        answers = story.answers(run.trace, url)
        if sum(answer in PAGE_GIVEN for answer in answers) > 1:
            return f"{short_url(url)} was fetched more than once"
        if "gone" in answers[:-1]:
            return f"{short_url(url)} answered 404, and was asked again"
        if len(answers) > REQUESTS_PER_PAGE:
            return f"{short_url(url)} was asked {len(answers)} times"
    return None


def waits_as_asked(pages: Sequence[Visit]) -> Promise:
    def promise(run: Run) -> str | None:
        for page in pages:
            url = short_url(page.url)
            if broken := visits.waits_as_asked(page)(run):
                return f"at {url}, {broken}"
            requests = [asked for asked in run.trace.of(story.Requested) if asked.url == page.url]
            for first, second in pairwise(requests):
                before, after = (run.trace.deliveries[asked.strand] for asked in (first, second))
                if first.answer == "busy" and not before.is_retried_by(after.message):
                    return f"{url} asked for a pause, and was asked again before the retry was due"
        return None

    return promise


def tries_again(run: Run) -> str | None:
    for url, attempt in _last_attempts(run).items():
        answers = story.answers(run.trace, url)
        code = _WORTH_RETRYING.get(answers[-1])
        if code and len(answers) < REQUESTS_PER_PAGE and not attempt.retries_sent:
            return f"{short_url(url)} answered {code}, and no retry reached the queue"
    return None


def no_false_alarm(run: Run) -> str | None:
    for attempt in run.trace.attempts:
        if failed := story.marked_failed_while_retrying(attempt):
            return f"{short_url(failed[0])} was marked failed while a retry was on its way"
    return None


def reaches(pages: Sequence[Visit]) -> Promise:
    """Each page is asked until it gives its last answer, or for as long as a page may be."""

    def is_missing(page: Visit, run: Run) -> bool:
        answers = story.answers(run.trace, page.url)
        unfinished = not answers or answers[-1] in _WORTH_RETRYING
        return unfinished and len(answers) < REQUESTS_PER_PAGE

    def promise(run: Run) -> str | None:
        missing = [short_url(page.url) for page in pages if is_missing(page, run)]
        return f"the crawl ended with pages missing: {', '.join(missing)}" if missing else None

    return promise


def records_agree(run: Run) -> str | None:
    for url, attempt in _last_attempts(run).items():
        mark = next(reversed(story.marks(run.trace, url)), None)
        result = run.trace.backend[attempt.message.task_id]
        agrees = _returned(result, "fetched") if mark == "ok" else is_giving_up(result, "'gave up'")
        if mark is None or not agrees:
            said = f"is marked {mark}" if mark else "is marked neither ok nor failed"
            return f"{short_url(url)} {said}, and the backend says {result}"
        if (mark == "ok") != (story.answers(run.trace, url)[-1] in PAGE_GIVEN):
            was = "never fetched" if mark == "ok" else "fetched"
            return f"{short_url(url)} was {was}, and is marked {mark}"
    return None


def duplicates_skip(run: Run) -> str | None:
    owners = {attempt.message.task_id for attempt in _last_attempts(run).values()}
    for task_id, message in _crawls(run).items():
        result = run.trace.backend[task_id]
        if task_id not in owners and not _returned(result, "skipped"):
            return f"crawl({message.arguments}) fetched nothing, and the backend says {result}"
    return None


def reports_outages(urls: Sequence[str]) -> Promise:
    def promise(run: Run) -> str | None:
        reported = run.names["outages"].splitlines()
        for url in [*urls, *reported]:
            if url not in reported:
                return f"{short_url(url)} failed every attempt, and nobody was told"
            if url not in urls:
                return f"{short_url(url)} was reported as an outage, and did not have one"
            if reported.count(url) > 1:
                return f"the outage of {short_url(url)} was reported more than once"
        return None

    return promise


def nothing_unread(run: Run) -> str | None:
    stored = {write.task_id for write in run.trace.of(ev.Wrote) if write.stored}
    unread = len(stored - _crawls(run).keys())
    if not unread:
        return None
    return f"the backend holds {unread} result{'s' * (unread > 1)} that nobody will read"


def _last_attempts(run: Run) -> dict[str, Attempt]:
    """For each URL, the last attempt that asked for it."""
    return {
        asked.url: run.trace.deliveries[asked.strand] for asked in run.trace.of(story.Requested)
    }


def _crawls(run: Run) -> dict[str, ev.Published]:
    """The tasks that have the name of the first, whatever that is."""
    name = next(iter(run.trace.tasks.values())).task
    return {task_id: sent for task_id, sent in run.trace.tasks.items() if sent.task == name}


def _returned(result: Stored, text: str) -> bool:
    return (result.state, result.value) == ("SUCCESS", repr(text))
