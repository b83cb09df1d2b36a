"""Promises about a whole crawl. Each reports a symptom, and never its cause."""

from collections.abc import Sequence

from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading.exercise import Promise
from retrylab.grading.promises import PAGE_GIVEN
from retrylab.trace import events as ev
from retrylab.trace.attempt import Attempt
from retrylab.trace.experiment import Run

REQUESTS_PER_PAGE = 3
RETRY_AFTER = 0.3

_WORTH_RETRYING = {"down": "503", "busy": "429"}
_RESULTS_BY_MARK = {"ok": ("SUCCESS 'fetched'",), "failed": ("SUCCESS 'gave up'", "FAILURE")}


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


def waits_as_asked(run: Run) -> str | None:
    for attempt in run.trace.attempts:
        busy = [request.url for request in attempt.of(story.Requested) if request.answer == "busy"]
        if busy and any(retry.delay < RETRY_AFTER for retry in attempt.retries_sent):
            url = short_url(busy[0])
            return f"{url} asked for a pause of {RETRY_AFTER:g} s, and did not get it"
    return None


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


def fetches(urls: Sequence[str]) -> Promise:
    def promise(run: Run) -> str | None:
        missing = [
            short_url(url) for url in urls if PAGE_GIVEN.isdisjoint(story.answers(run.trace, url))
        ]
        return f"the crawl ended with pages missing: {', '.join(missing)}" if missing else None

    return promise


def records_agree(run: Run) -> str | None:
    for url, attempt in _last_attempts(run).items():
        mark = next(reversed(story.marks(run.trace, url)), None)
        result = str(run.trace.backend[attempt.message.task_id])
        if mark is None or not result.startswith(_RESULTS_BY_MARK[mark]):
            said = f"is marked {mark}" if mark else "is marked neither ok nor failed"
            return f"{short_url(url)} {said}, and the backend says {result}"
        if (mark == "ok") != (story.answers(run.trace, url)[-1] in PAGE_GIVEN):
            was = "never fetched" if mark == "ok" else "fetched"
            return f"{short_url(url)} was {was}, and is marked {mark}"
    return None


def duplicates_skip(run: Run) -> str | None:
    owners = {attempt.message.task_id for attempt in _last_attempts(run).values()}
    for task_id, message in run.trace.tasks.items():
        result = str(run.trace.backend[task_id])
        if _name(message) == "crawl" and task_id not in owners and result != "SUCCESS 'skipped'":
            return f"crawl({message.arguments}) fetched nothing, and the backend says {result}"
    return None


def reports_outages(urls: Sequence[str]) -> Promise:
    def promise(run: Run) -> str | None:
        reported = [
            url
            for command in run.trace.of(ev.Command)
            if command.words[:2] in (["RPUSH", "outages"], ["LPUSH", "outages"])
            for url in command.words[2:]
        ]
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
    unread = sum(
        _name(message) != "crawl" and run.trace.backend[task_id].state != "PENDING"
        for task_id, message in run.trace.tasks.items()
    )
    if not unread:
        return None
    return f"the backend holds {unread} result{'s' * (unread > 1)} that nobody will read"


def _last_attempts(run: Run) -> dict[str, Attempt]:
    """For each URL, the last attempt that asked for it."""
    return {
        asked.url: run.trace.deliveries[asked.strand] for asked in run.trace.of(story.Requested)
    }


def _name(message: ev.Published) -> str:
    return message.task.rpartition(".")[2]
