"""Checks that several exercises make. Import this as `must`: each raises `BrokenPromise`."""

from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend

from retrylab.crawler import story
from retrylab.grading.caller import Caller, Order, require
from retrylab.grading.experiment import Run
from retrylab.trace.trace import Stored

PAGE_GIVEN = {"ok", "slow", "hold"}  # the site's answers that return the page
ETA_LEEWAY = 0.5  # seconds between working out an `eta` and sending it
_BUGS = {"AttributeError", "NameError", "TypeError", "UnboundLocalError"}


def fetch(order: Order) -> None:
    require(was_fetched(order), "the page was never fetched")


def was_fetched(order: Order) -> bool:
    return not PAGE_GIVEN.isdisjoint(order.answers)


def mark(order: Order, status: str) -> None:
    """Require that the URL's last mark is `status`."""
    require(order.marks, f"the URL was never marked {status}")
    require(order.marks[-1] == status, f"the URL ended up marked {order.marks[-1]}")


def request(order: Order, at_least: int = 1, at_most: int | None = None) -> None:
    """Require that the number of requests for the URL is within these bounds."""
    count = len(order.answers)
    asked = f"the site was asked {_times(count)}, and should be asked"
    require(count >= at_least, f"{asked} at least {_times(at_least)}")
    if at_most is not None:
        require(count <= at_most, f"{asked} at most {_times(at_most)}")


def end_in(order: Order, state: str, value: str | None = None) -> None:
    """Require this result. `value` is a repr, or an exception's text."""
    holds = order.stored.state == state and value in (None, order.stored.value)
    require(holds, f"{_says(order.stored)}, not {state} {value or ''}".strip())


def begin_with(stored: Stored, ending: str) -> None:
    """Require a result whose state and value begin with this text."""
    require(str(stored).startswith(ending), f"the backend says {stored}, not {ending}")


def succeed(order: Order, returning: object = "done") -> None:
    """Require that the page is fetched and marked ok, and that the task returns this."""
    fetch(order)
    mark(order, "ok")
    end_in(order, "SUCCESS", repr(returning))


def fail(order: Order) -> None:
    require(is_failure(order.stored), f"{_says(order.stored)}, not FAILURE with the site's error")


def give_up(order: Order) -> None:
    """Require that the URL is marked failed, and that the task fails."""
    mark(order, "failed")
    fail(order)


def is_failure(stored: Stored, error: str | None = None) -> bool:
    """Return whether it is a FAILURE with this error, or by default with any but a bug."""
    raised = stored.value.partition(":")[0]
    return stored.state == "FAILURE" and (raised == error if error else raised not in _BUGS)


def keep_results_by_id(caller: Caller) -> None:
    """Require a result backend in which any process can look an id up."""
    reason = "rpc:// sends a result to the sender only, so nobody else can read it by its id"
    require(not isinstance(caller.backend, RPCBackend), reason)
    reason = "the app has no result backend, so nothing can be looked up"
    require(not isinstance(caller.backend, DisabledBackend), reason)


def retry(order: Order) -> None:
    require(order.trace.retries, "no retry was sent to the queue")


def not_mark_failed_while_retrying(run: Run | Order) -> None:
    too_soon = any(map(story.marked_failed_while_retrying, run.trace.attempts))
    require(not too_soon, "the URL was marked failed while a retry was on its way")


def not_swallow_a_retry(run: Run | Order) -> None:
    """Require that an attempt which sends a retry ends in `Retry`, or in `Ignore`."""
    for attempt in run.trace.attempts:
        if attempt.went_on_after_retry and (ending := attempt.ending):
            reason = f"an attempt sent a retry, and then {ending.how} {ending.value}"
            require(ending.exception == "Ignore", reason)  # which stores nothing


def send_one_retry_at_a_time(run: Run | Order) -> None:
    most = max((len(attempt.retries_sent) for attempt in run.trace.attempts), default=0)
    require(most <= 1, f"one attempt sent {most} retries")


def is_as_asked(wait: float, asked: float) -> bool:
    """Return whether a wait is what the site asked for, plus at most a margin or jitter."""
    return asked - ETA_LEEWAY <= wait <= 1.25 * asked + 5


def _says(stored: Stored) -> str:
    return f"the backend says {stored}" if stored.state else f"there is no result ({stored})"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
