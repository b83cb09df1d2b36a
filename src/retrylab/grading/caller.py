"""What a situation's caller function works with: send tasks, wait for them, and check them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from celery import current_app
from celery.exceptions import TimeoutError as GetTimeout

from retrylab.crawler import story
from retrylab.record.writing import read_entry
from retrylab.servers.sink import current_namespace
from retrylab.testing.lab import current_lab
from retrylab.testing.results import with_backend
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

T = TypeVar("T")

NOTHING_SENT = "the work should go through the queue, but no task was sent"


class Reason(str):
    """The text that says how a promise was broken, with the ids of the tasks that broke it."""

    task_ids: frozenset[str]

    def __new__(cls, text: str, task_ids: Iterable[str] = ()) -> Self:
        reason = super().__new__(cls, text)
        reason.task_ids = frozenset(task_ids)
        return reason


class BrokenPromise(Exception):
    """Ends a check. The verdict shows its reason, and draws these tasks, or else all of them."""

    def __init__(self, reason: str, task_ids: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.reason = Reason(reason, task_ids)


def require(holds: object, reason: str, task_ids: Iterable[str] = ()) -> None:
    """Raise `BrokenPromise` with this reason, unless `holds` is true."""
    if not holds:
        raise BrokenPromise(reason, task_ids)


def reason_from(check: Callable[[T], str | None], subject: T) -> str | None:
    """Call a check, and return the reason that it returns or raises."""
    try:
        return check(subject)
    except BrokenPromise as broken:
        return broken.reason


@contextlib.contextmanager
def adding_to_reasons(before: str) -> Iterator[None]:
    """Put text before the reason of a promise that is broken in the block."""
    try:
        yield
    except BrokenPromise as broken:
        raise BrokenPromise(f"{before}{broken}", broken.reason.task_ids) from None


@dataclass(frozen=True)
class Order:
    """The tasks that were sent for a URL, and what had become of them when the worker was idle."""

    url: str
    trace: Trace
    task_id: str  # the one that the caller holds, if any
    stored: Stored  # under that id

    @property
    def answers(self) -> list[str]:
        """The site's answer to each request for the URL."""
        return story.answers(self.trace, self.url)

    @property
    def marks(self) -> list[str]:
        return story.marks(self.trace, self.url)

    @property
    def waits(self) -> list[float]:
        """The delay of each retry under `task_id`."""
        return [retry.delay for retry in self.trace.retries if retry.task_id == self.task_id]

    @property
    def results(self) -> list[Stored]:
        """What the backend holds for each task that the caller sent."""
        sent = self.trace.tasks.values()
        return [self.trace.backend[each.task_id] for each in sent if each.strand == ev.CALLER]

    @property
    def tasks_for_url(self) -> set[str]:
        """The ids of the tasks that were given the URL or used it. If none was, of all."""
        trace = self.trace
        ids = {each.task_id for each in trace.tasks.values() if repr(self.url) in each.arguments}
        for attempt in trace.attempts:
            if any(event.url == self.url for event in attempt.of(story.AboutUrl)):
                ids.add(attempt.message.task_id)
        return ids or set(trace.tasks)

    @property
    def caller_waited(self) -> bool:
        return any(got.strand == ev.CALLER for got in self.trace.of(ev.Got))

    def for_url(self, url: str) -> Self:
        """Return the same tasks, with the answers and marks of another URL."""
        return replace(self, url=url)


class Caller:
    """Drives the learner's cell in one situation. `caller["crawl"]` is the cell's `crawl`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self.lab = current_lab()
        self._latest: tuple[Order, set[str]] | None = None  # and every id that was sent by then

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise NameError(f"name {name!r} is not defined")
        return self.names[name]

    def take(self, step: Callable[[Self], None]) -> None:
        """Run a step. A broken promise that names no tasks is about the step's latest order."""
        earlier, self._latest = self.sent_ids(), None
        try:
            step(self)
        except BrokenPromise as broken:
            ids = broken.reason.task_ids or self._latest_ids(earlier)
            raise BrokenPromise(broken.reason, ids) from None

    def _latest_ids(self, earlier: set[str]) -> Iterable[str]:
        sent = self.sent_ids()
        if self._latest and self._latest[1] == sent:
            return self._latest[0].trace.tasks
        return sent - earlier

    @property
    def backend(self) -> Any:
        """The result backend of the cell's tasks, whatever the cell calls their app."""
        return current_app.backend

    def call(self, function: str, *args: object) -> Any:
        """Call a function of the cell. A `get()` that times out in it is the learner's fault."""
        try:
            return self[function](*args)
        except GetTimeout:
            raise TimeoutError("your code waited in get(), and no result came") from None

    def settle(self) -> None:
        """Wait until every task and retry has ended."""
        self["settle"]()

    def age_keys(self, seconds: float) -> None:
        """Bring the expiry of every Redis key nearer, as if so much time had passed."""
        current_namespace().databases.expiries.age_all(seconds)

    def sent_ids(self) -> set[str]:
        """Return the id of every task that has been sent so far."""
        return {message.task_id for message in self.lab.reader.read().messages.values()}

    def look_up(self, task_id: str) -> Stored:
        """Return what the backend holds under this id."""
        return read_entry(self.backend, task_id).stored

    def order(self, task: str, url: str) -> Order:
        """Send the cell's task with `delay(url)`, and wait for its end."""
        order = self.order_with(url, lambda: self[task].delay(url).id)
        require(order.results, NOTHING_SENT)
        sent = len(order.results)
        require(sent == 1, f"one call of `delay` should send one task, but it sent {sent}")
        return order

    def order_with(self, url: str, send: Callable[[], object]) -> Order:
        """Call `send`, which should return a task id, and wait for whatever it has sent."""
        earlier = self.sent_ids()
        returned = send()
        self.settle()
        trace = self.lab.reader.read(self.sent_ids() - earlier)
        return self._order_from(url, trace, returned if isinstance(returned, str) else "")

    def wait_for(self, url: str, task_id: str) -> Order:
        """Wait until the worker is idle, and return one task, with those that it sent."""
        self.settle()
        trace = self.lab.reader.read([task_id])
        require(trace.tasks, NOTHING_SENT)
        return self._order_from(url, trace, task_id)

    def wait_for_all(self, url: str) -> Order:
        """Wait until the worker is idle, and return every task, under the id of the first."""
        self.settle()
        trace = self.lab.reader.read()
        return self._order_from(url, trace, next(iter(trace.tasks), ""))

    def _order_from(self, url: str, trace: Trace, task_id: str) -> Order:
        # Read now, since the skipped delays of a later order would expire the result.
        trace = with_backend(trace, self.backend)
        order = Order(url, trace, task_id, trace.backend.get(task_id) or self.look_up(task_id))
        self._latest = order, self.sent_ids()
        return order
