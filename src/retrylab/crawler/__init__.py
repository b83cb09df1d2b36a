"""The course's one story: a scripted web site, and a crawler's bookkeeping.

The site uses no network. You tell it how to answer, and what tasks ask of it shows in the timeline.
On a plain worker, the records are in `crawler.sqlite3`, in the working directory.
"""

import json
import os
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

from celery import current_task

from retrylab.crawler import billing, story
from retrylab.crawler import picture as picture  # registers the rows of the crawler's events
from retrylab.crawler.store import bookkeeping, is_plain_celery, record_for_task, site_records
from retrylab.errors import LabError
from retrylab.record.describe import without_secrets
from retrylab.record.recorder import current_recorder
from retrylab.servers.failures import explaining_lost_redis
from retrylab.servers.sink import current_namespace, scope_key
from retrylab.testing.lab import current_lab, lab_or_none
from retrylab.trace import events as ev
from retrylab.worker import wall_clock
from retrylab.worker.crash_steps import before_command
from retrylab.worker.killing import kill_this_process

__all__ = [
    "FetchError",
    "NotFound",
    "RateLimited",
    "SiteDown",
    "TimedOut",
    "billing",
    "mark_failed",
    "mark_ok",
    "site",
    "status",
]

ANSWERS = ("ok", "down", "busy", "gone", "garbled", "slow", "hang", "hold", "kill")


class FetchError(Exception):
    """The site did not give us the page."""


class SiteDown(FetchError):
    """503. Worth another try."""


class TimedOut(SiteDown):
    """No answer came within the request's `timeout`. Worth another try."""


class RateLimited(FetchError):
    """429. Worth another try, in `retry_after` seconds."""

    retry_after: float | str | None = 1  # as in the header: seconds, a date, or missing


class NotFound(FetchError):
    """404. Trying again will not help."""


@dataclass(frozen=True)
class Page:
    url: str
    text: str
    links: list[str]


class Site:
    @explaining_lost_redis()
    def script(
        self,
        url: str,
        *answers: str,
        links: Sequence[str] = (),
        retry_after: float | str | None = 1,
        seconds: float = 1,
    ) -> None:
        """Set how each request for `url` is answered, and forget its past requests and its mark.

        The last answer repeats. `ok` gives the page, and so does `slow`, after `seconds`. `down`,
        `busy`, `gone` and `garbled` raise. `hang` never answers. `hold` gives the page once you
        `release` it. `kill` kills the process that asked, as the kernel would
        for using too much memory.
        """
        if unknown := [answer for answer in answers if answer not in ANSWERS]:
            raise LabError(f"The site cannot answer {unknown[0]!r}: use {', '.join(ANSWERS)}.")
        if not is_plain_celery() and current_recorder().strand == ev.WORKER:
            return  # the worker is importing a cell, which the notebook runs too
        script = [answers or ["ok"], list(links), retry_after, seconds]
        client, scripts, requests = site_records()
        client.hset(scripts, url, json.dumps(script))
        client.hdel(requests, url)
        bookkeeping().hdel("status", url)

    def get(self, url: str, timeout: float | None = None) -> Page:
        """Fetch a page. One with no script is always `ok`.

        With a `timeout`, a page that takes longer than so many seconds raises `TimedOut`.
        """
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        before_command("the request")
        client, scripts, requests = site_records()
        script = client.hget(scripts, url)
        answers, links, retry_after, seconds = json.loads(script or '[["ok"], [], 1, 1]')
        number = client.hincrby(requests, url)
        answer = answers[min(number, len(answers)) - 1]
        late = timeout is not None and (
            answer == "hang" or (answer == "slow" and seconds > timeout)
        )
        takes = timeout if late else seconds if answer == "slow" else 0
        record_for_task(story.Requested(_masked(url), "hang" if late else answer, takes or 0))
        if late and timeout:
            time.sleep(timeout)
            raise TimedOut(f"no answer within {timeout:g} s")
        match answer:
            case "down":
                raise SiteDown("503 Service Unavailable")
            case "gone":
                raise NotFound("404 Not Found")
            case "garbled":
                raise ValueError("the page cannot be decoded")
            case "busy":
                error = RateLimited("429 Too Many Requests")
                error.retry_after = retry_after
                raise error
            case "slow":
                time.sleep(seconds)
            case "hang":
                time.sleep(3600)
            case "hold" if is_plain_celery():
                raise LabError("Only the lab can `hold` a request: on a plain worker, use `slow`.")
            case "hold":
                recorder = current_recorder()
                client.hset(scope_key("held"), recorder.strand, url)
                record_for_task(ev.Paused(_masked(url)))
                while not client.blpop(scope_key("release", recorder.strand), 1):
                    pass
                wall_clock.catch_up(current_namespace())  # delays are skipped while it is held
                record_for_task(story.PageArrived(_masked(url)))
            case "kill" if is_plain_celery() and current_task:
                os.kill(os.getpid(), signal.SIGKILL)
            case "kill" if current_recorder().stamp:
                kill_this_process(current_namespace())
        return Page(url, f"The page at {url}", links)

    @explaining_lost_redis()
    def requests(self, url: str) -> int:
        """Count the requests for `url` since it was scripted."""
        client, _, requests = site_records()
        count = int(client.hget(requests, url) or 0)
        _record_look(url, f"{count} requests")
        return count

    def wait_until_held(self, url: str, requests: int = 1, sent: bool = True) -> None:
        """Wait until so many requests for `url` are on `hold`, or until no more can come.

        Pass `sent=False` if another thread, such as a web server's, has yet to send the tasks.
        """
        lab = current_lab("wait for or release a request")
        if problem := lab.wait(
            lambda states: (
                len(_held_at(url, states.paused)) >= requests
                or (sent and states.settled(None, lab.awaited()))
            )
        ):
            raise LabError(problem)

    def release(self, url: str) -> None:
        """Answer the requests for `url` that are on `hold` now."""
        lab = current_lab("wait for or release a request")
        lab.reader.catch_up()
        if strands := _held_at(url, lab.states.paused):
            lab.recorder.record(story.PageReleased(lab.states.paused[strands[0]], strands))
            for strand in strands:
                current_namespace().redis.rpush(scope_key("release", strand), "go")


site = Site()


def mark_ok(url: str) -> None:
    _mark(url, "ok")


def mark_failed(url: str) -> None:
    _mark(url, "failed")


@explaining_lost_redis()
def status(url: str) -> str | None:
    """Return the URL's latest mark: `ok`, `failed` or None."""
    before_command("reading the mark")
    mark: str | None = bookkeeping().hget("status", url)
    _record_look(url, str(mark))
    return mark


def _mark(url: str, mark: str) -> None:
    before_command("the mark")
    record_for_task(story.Marked(_masked(url), mark))  # first, so it is recorded before it is seen
    bookkeeping().hset("status", url, mark)


def _masked(url: str) -> str:
    return without_secrets(str(url))


@explaining_lost_redis()
def _held_at(url: str, paused: dict[str, str]) -> list[str]:
    """Return the strands that wait for `url`, even if it is masked in the trace."""
    urls = current_namespace().redis.hgetall(scope_key("held")) if paused else {}
    return [s for s, gate in paused.items() if gate != ev.CRASH_TEST and urls.get(s) == str(url)]


def _record_look(url: str, saw: str) -> None:
    if lab := lab_or_none():
        lab.recorder.fetch_hidden()
        lab.recorder.record_if_changed(url, story.Looked(_masked(url), saw))
