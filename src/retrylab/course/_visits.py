"""Situations in which a task is sent for one page after another, and each is judged by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from retrylab.crawler import story
from retrylab.crawler.story import short_url
from retrylab.grading import promises as must
from retrylab.grading.exercise import Promise, Situation, first_broken
from retrylab.grading.experiment import Run
from retrylab.trace import events as ev

_WORTH_RETRYING = ("down", "busy")
_LEEWAY = 0.5  # seconds between working out an `eta` and sending it


@dataclass(frozen=True)
class Visit:
    url: str
    answers: Sequence[str]
    retry_after: float = 120
    seconds: float = 1
    links: Sequence[str] = ()

    @property
    def script(self) -> str:
        return (
            f"site.script({self.url!r}, *{self.answers!r}, links={self.links!r},"
            f" retry_after={self.retry_after}, seconds={self.seconds})"
        )


def in_turn(
    name: str, task: str, visits: Sequence[Visit], promises: Callable[[Visit], Sequence[Promise]]
) -> Situation:
    """Each task is sent once the one before has ended, and its promises see only its own story."""

    def each_is_kept(run: Run) -> str | None:
        sent = [m.task_id for m in run.trace.tasks.values() if m.strand == ev.CALLER]
        if len(sent) != len(visits):
            return "a call of `delay` did not send exactly one task to the queue"
        for index, (visit, task_id) in enumerate(zip(visits, sent, strict=True)):
            own = replace(run, trace=run.trace.about([task_id]))
            if broken := first_broken(promises(visit), own):
                again = ", sent again" * any(visit.url == other.url for other in visits[:index])
                return f"{broken} ({short_url(visit.url)}{again})" if visits[1:] else broken
        return None

    caller = "\nsettle()\n".join(f"{visit.script}\n{task}.delay({visit.url!r})" for visit in visits)
    return Situation(name, caller, [each_is_kept], most_attempts=12 * len(visits))


def ends(
    url: str, *, fetched: Sequence[Promise], gone: Sequence[Promise], ran_out: Sequence[Promise]
) -> Promise:
    """The site's last answer decides, since "at most twice" lets a task stop after one retry."""

    def promise(run: Run) -> str | None:
        answers = story.answers(run.trace, url)
        if not answers:
            return "the page was never fetched"
        if answers[-1] in _WORTH_RETRYING:
            return first_broken([must.requested(url, 2), *ran_out, not_left_ok(url)], run)
        return first_broken(gone if answers[-1] == "gone" else fetched, run)

    return promise


def retries(visit: Visit) -> list[Promise]:
    """If the first answer is worth another try, that goes through the queue."""
    if visit.answers[0] not in _WORTH_RETRYING:
        return []
    return [must.retried, must.no_retry_swallowed, must.one_retry_at_a_time]


def retries_at_most_twice(run: Run) -> str | None:
    count = len(run.trace.retries)
    return f"it retried {count} times, and should retry at most twice" if count > 2 else None


def waits_as_asked(visit: Visit) -> Promise:
    """Allows for a margin or some jitter on top."""
    asked = visit.retry_after

    def promise(run: Run) -> str | None:
        for delay in _delays_after(run, visit.url, ["busy"]):
            if not asked - _LEEWAY <= delay <= 1.25 * asked + 5:
                return f"the site asked for {asked:g} s, and the retry waits {_rounded(delay)} s"
        return None

    return promise


def waits_at_most(seconds: float, url: str, after: Sequence[str]) -> Promise:
    def promise(run: Run) -> str | None:
        for delay in _delays_after(run, url, after):
            if delay > seconds + _LEEWAY:
                return f"the retry waits {_rounded(delay)} s, and should wait {seconds:g} s at most"
        return None

    return promise


def never_marked_failed(url: str, reason: str) -> Promise:
    return lambda run: reason if "failed" in story.marks(run.trace, url) else None


def not_left_ok(url: str) -> Promise:
    def promise(run: Run) -> str | None:
        left_ok = story.marks(run.trace, url)[-1:] == ["ok"]
        return "the page was never fetched, and is marked ok" if left_ok else None

    return promise


def _delays_after(run: Run, url: str, answers: Sequence[str]) -> list[float]:
    return [
        retry.delay
        for attempt in run.trace.attempts
        for request in attempt.of(story.Requested)[-1:]
        if request.url == url and request.answer in answers
        for retry in attempt.retries_sent
    ]


def _rounded(delay: float) -> str:
    return f"{delay:.0f}" if delay >= 10 else f"{delay:g}"
