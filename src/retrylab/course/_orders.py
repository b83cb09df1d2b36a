"""Situations that place several orders, one after the other, and judge each by itself."""

import contextlib
import json
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from celery import current_app
from celery.backends.base import DisabledBackend
from celery.backends.redis import RedisBackend
from celery.backends.rpc import RPCBackend
from celery.exceptions import TimeoutError as GetTimeout

from retrylab.crawler import story
from retrylab.grading.exercise import Promise, Situation, first_broken, was_stuck
from retrylab.grading.experiment import Run
from retrylab.record.writing import read_entry
from retrylab.testing.lab import current_lab
from retrylab.testing.results import with_backend
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

ATTEMPTS_PER_ORDER = 8

# Each way for a request to fail, and how a reason speaks of it.
ERRORS = {
    "gone": "a page that is gone",
    "down": "a site that is down",
    "busy": "a rate limit",
    "garbled": "an error that is not a FetchError",
}

_BACKENDS = {"redis": RedisBackend, "rpc": RPCBackend, "none": DisabledBackend}


def script(url: str, *answers: str, retry_after: float = 120) -> str:
    """The caller's line that scripts the site."""
    return f"site.script({url!r}, *{answers!r}, retry_after={retry_after})\n"


@dataclass(frozen=True)
class Order:
    scripts: str
    send: str  # an expression that sends it, and gives the id to look up
    promises: Sequence[Promise]  # they see only this order's events, and the names from `place`
    about: str = ""  # what a reason calls it, where the situation's name does not say


def in_turn(name: str, *orders: Order) -> Situation:
    caller = "".join(
        f"{order.scripts}order_{number} = orders.place(lambda: {order.send}, settle)\n"
        for number, order in enumerate(orders)
    )
    promises = [_kept(order, f"order_{number}") for number, order in enumerate(orders)]
    return situation(name, caller, promises, len(orders))


def situation(name: str, caller: str, promises: Sequence[Promise], orders: int) -> Situation:
    """Its caller has this module as `orders`, and must call no `get()` of its own."""
    caller = (
        "from retrylab.course import _orders as orders\n"
        "from retrylab.crawler import site\n"
        f"with orders.learners_get():\n{textwrap.indent(caller, '    ')}"
    )
    return Situation(
        name,
        caller,
        promises,
        most_attempts=ATTEMPTS_PER_ORDER * orders,
    )


def _kept(order: Order, name: str) -> Promise:
    def promise(run: Run) -> str | None:
        names = json.loads(run.names[name])
        events = run.trace.recorded[names["began"] : names["ended"]]
        backend = {**run.trace.backend, names["job"]: Stored(**names["stored"])}
        trace = Trace([*run.trace.of(ev.WorkerStarted), *events], backend)
        its_own = replace(run, trace=trace, names=names)
        reason = first_broken([_was_sent, *order.promises], its_own)
        return f"for {order.about}, {reason}" if reason and order.about else reason

    return promise


def _was_sent(run: Run) -> str | None:
    return None if run.trace.tasks else "no task was sent to the queue"


def readable_by_id(run: Run) -> str | None:
    if run.names["backend"] == "rpc":
        return "rpc:// sends a result to the sender only, so nobody else can read it by its id"
    if run.names["backend"] == "none":
        return "the app has no result backend, so nothing can be looked up"
    return None


def caller_waited(trace: Trace) -> bool:
    return any(got.strand == ev.CALLER for got in trace.of(ev.Got))


# For callers.


@contextlib.contextmanager
def learners_get() -> Iterator[None]:
    """A `get()` that times out here is the learner's, and must not be taken for the grader's."""
    try:
        yield
    except GetTimeout:
        raise TimeoutError("your code waited in get(), and no result came") from None


def place(send: Callable[[], object], settle: Callable[[], None]) -> str:
    """Look the order up as soon as it ends: the delays of a later one would age its result."""
    if was_stuck(_so_far()):  # the verdict is known, and another order would take as long
        return ""
    began, sent_at = len(_so_far().recorded), time.monotonic()
    sent = send()
    settle()
    job = sent if isinstance(sent, str) else ""
    backend = current_app.backend
    kind = next((name for name, cls in _BACKENDS.items() if isinstance(backend, cls)), "other")
    ttl = backend.client.pttl(backend.get_key_for_task(job)) if job and kind == "redis" else None
    return json.dumps(
        {
            "job": job,
            "max_retries": _max_retries(job),
            "stored": asdict(look_up(job)),
            "backend": kind,
            "ttl_ms": ttl,
            "seconds_taken": time.monotonic() - sent_at,
            "began": began,
            "ended": len(_so_far().recorded),
        }
    )


def _max_retries(job: str) -> int | None:
    sent = _so_far().tasks.get(job)
    return getattr(sent and current_app.tasks.get(sent.task), "max_retries", None)


def look_up(job: str) -> Stored:
    """`current_app` is the one that the cell's tasks use, whatever the cell calls it."""
    known = with_backend(_so_far(), current_app.backend).backend
    return known.get(job) or read_entry(current_app.backend, job).stored


def left_to_the_worker(url: str) -> bool:
    """Ask before holding a page: a caller that fetches it, or waits for it, would never return."""
    trace = _so_far()
    return bool(story.answers(trace, url)) and not (caller_waited(trace) or was_stuck(trace))


def _so_far() -> Trace:
    lab = current_lab()
    return lab.reader.read()
