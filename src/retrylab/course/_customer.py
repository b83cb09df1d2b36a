"""A caller that places orders one at a time, and stops at the first promise that is broken."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from celery import Task

from retrylab.crawler import billing, site, story
from retrylab.grading import promises as must
from retrylab.grading.exercise import Situation
from retrylab.grading.experiment import Run
from retrylab.testing.lab import current_lab
from retrylab.testing.results import with_backend
from retrylab.trace.trace import Stored

URL, OTHER_URL = "https://example.com/a", "https://example.com/b"
LINKS = ["/news", "/about"]


class Broken(Exception):
    """Its text is the reason in the verdict."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Broken(reason)


@dataclass(frozen=True)
class Order:
    """What had become of one task when the worker went quiet."""

    name: str
    stored: Stored
    answers: list[str]  # the site's, to each request
    waits: list[float]  # of each retry
    charges: int


class Customer:
    def __init__(self, crawl: Any, settle: Callable[[], None]) -> None:
        self.crawl = crawl
        self.settle = settle
        self._numbers = itertools.count(1)

    def new_order(self) -> str:
        return f"order-{next(self._numbers)}"

    def script(self, answers: str, url: str = URL, **options: Any) -> None:
        site.script(url, *answers.split(), links=LINKS, **options)

    def order(self, answers: str, retry_after: float | str = 120) -> Order:
        """Place a new order for a page that answers like this, and wait for its end."""
        self.script(answers, retry_after=retry_after)
        name = self.new_order()
        return self.outcome(name, self.crawl.delay(name, URL))

    def outcome(self, name: str, result: Any, url: str = URL) -> Order:
        self.settle()
        lab = current_lab()
        trace = with_backend(lab.reader.read([result.id]), self.crawl.backend)
        waits = [retry.delay for retry in trace.retries if retry.task_id == result.id]
        stored = trace.backend.get(result.id, Stored("PENDING"))
        return Order(name, stored, story.answers(trace, url), waits, billing.charges(name))


Scenario = Callable[[Customer], None]


def situation(name: str, scenario: Scenario, is_first: bool = False, **options: Any) -> Situation:
    caller = (
        f"from {__name__} import play\n"
        f"from {scenario.__module__} import {scenario.__name__} as scenario\n"
        f"broken = play(scenario, globals(), is_first={is_first})"
    )
    promises = [must.no_retry_swallowed, must.one_retry_at_a_time, _scenario_held]
    return Situation(name, caller, promises, expects_a_task=False, **options)


def _scenario_held(run: Run) -> str | None:
    return str(run.names["broken"]) or None


def play(scenario: Scenario, cell: Mapping[str, Any], is_first: bool) -> str:
    """Why the cell's `crawl` fails in this scenario, or nothing if it does not."""
    if not isinstance(cell.get("crawl"), Task):
        return _how_to_begin(cell) if is_first else "these come after promise 1"
    try:
        scenario(Customer(cell["crawl"], cell["settle"]))
    except Broken as broken:
        return str(broken)
    return ""


def _how_to_begin(cell: Mapping[str, Any]) -> str:
    if "crawl" in cell:
        return "`crawl` is not a task yet: put `@app.task` above it"
    return (
        "there is no task named `crawl` yet. Begin with one that calls `site.get(url)` and"
        " returns the page's `links`"
    )
