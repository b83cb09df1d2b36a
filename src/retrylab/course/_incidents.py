"""The drill's incidents. They are here so that the notebook does not show their causes."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from celery import Celery

from retrylab.cells.session import session
from retrylab.course._site import URL
from retrylab.crawler import site
from retrylab.errors import LabError
from retrylab.limits import WORKER_START_SECONDS
from retrylab.testing.lab import lab_or_none

SLOW_URL = "https://example.com/slow"
REDIS = "redis://localhost:6379/0"


def deployment(backend: str | None = REDIS, settings: str = 'name="crawl"') -> str:
    backend_line = f'    backend="{backend}",\n' if backend else ""
    return f"""\
from celery import Celery
from retrylab.crawler import site

app = Celery(
    "crawler",
    broker="{REDIS}",
{backend_line})

@app.task({settings})
def crawl(url):
    site.get(url)
    return "done"
"""


# The worker's code, and what `delay()` would add to the message from the task's decorator.
_INCIDENTS: list[tuple[str, dict[str, Any]]] = [
    (deployment(), {}),
    (deployment(settings='name="crawl", queue="crawling"'), {"queue": "crawling"}),
    (deployment(settings='name="crawl", ignore_result=True'), {"ignore_result": True}),
    (deployment(settings='name="crawler.tasks.crawl"'), {}),
    (deployment(backend="redis://localhost:6379/1"), {}),
    (deployment(backend=None), {}),
]


@dataclass(frozen=True, repr=False)
class Ticket:
    task_id: str
    worker_code: str

    def __repr__(self) -> str:
        return f"No result for crawl({URL!r}), task {self.task_id}"


def incident(number: int, web: Any) -> Ticket:
    """Replace the worker, send `crawl` from the app `web`, and wait until all is quiet.

    In number 0 nothing is wrong.
    """
    if not isinstance(number, int) or number not in range(len(_INCIDENTS)):
        raise LabError(f"There is no incident {number!r}: choose from 0 to {len(_INCIDENTS) - 1}.")
    worker, sent_with = _INCIDENTS[number]
    _deploy(worker, web)
    task_id = web.send_task("crawl", [URL], **sent_with).id
    _settle(task_id)
    return Ticket(task_id, worker)


@contextlib.contextmanager
def live_incident(web: Any) -> Iterator[Ticket]:
    """Keep a task waiting behind another until the block ends, and yield its ticket."""
    worker = deployment()
    _deploy(worker, web)
    site.script(SLOW_URL, "hold")
    web.send_task("crawl", [SLOW_URL])
    site.wait_until_held(SLOW_URL)
    try:
        task_id = web.send_task("crawl", [URL]).id
        # The queue keeps its order, so a worker that holds this one has taken the ticket's too.
        _settle(web.send_task("crawl", [URL], countdown=1800).id)
        yield Ticket(task_id, worker)
    finally:
        site.release(SLOW_URL)


def _deploy(worker: str, web: Any) -> None:
    if not isinstance(web, Celery):
        raise LabError("An incident needs the caller's app, as in `incident(1, web)`.")
    if not lab_or_none():
        raise LabError("An incident needs the lab: run `%load_ext retrylab` first.")
    session.run_cell("", worker, 0)
    # A worker reports ready just before it listens for `inspect`, and misses what comes sooner.
    if not any(web.control.ping(limit=1, timeout=0.5) for _ in range(2 * WORKER_START_SECONDS)):
        raise LabError("The worker does not answer: check that `web` has the lesson's broker.")
    site.script(URL, "ok")


def _settle(task_id: str) -> None:
    if problem := session.lab.settle([task_id]).problem:
        raise LabError(problem)
