"""Checks that several exercises make. Import this as `must`: each raises `BrokenPromise`."""

from collections.abc import Iterable

from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend

from retrylab.crawler import story
from retrylab.draw.names import counted
from retrylab.grading.caller import BrokenPromise, Caller, Order, require
from retrylab.grading.experiment import Run
from retrylab.trace.trace import Stored

PAGE_GIVEN = {"ok", "slow", "hold"}  # the site's answers that return the page
ETA_LEEWAY = 0.5  # seconds between working out an `eta` and sending it
_BUGS = {"AttributeError", "NameError", "TypeError", "UnboundLocalError"}


def fetch(order: Order) -> None:
    count = len(order.answers)
    why = f"the task stopped after {counted(count, 'failed request')}" if count else _requested(0)
    require(was_fetched(order), f"the page should be fetched, but {why}", order.tasks_for_url)


def was_fetched(order: Order) -> bool:
    return not PAGE_GIVEN.isdisjoint(order.answers)


def mark(order: Order, status: str) -> None:
    """Require that the URL's last mark is `status`."""
    found = f"ended up marked {order.marks[-1]}" if order.marks else "was never marked"
    reason = f"the URL should be marked {status}, but it {found}"
    require(order.marks[-1:] == [status], reason, order.tasks_for_url)


def request(order: Order, at_least: int = 1, at_most: int | None = None) -> None:
    """Require that the number of requests for the URL is within these bounds."""
    count = len(order.answers)
    if count < at_least or (at_most is not None and count > at_most):
        bound, limit = ("at least ", at_least) if count < at_least else ("at most ", at_most or 0)
        due = times(limit) if at_least == at_most else bound + times(limit)
        reason = f"the page should be requested {due}, but {_requested(count)}"
        raise BrokenPromise(reason, order.tasks_for_url)


def end_in(order: Order, state: str, value: str | None = None) -> None:
    """Require this result. `value` is a repr, or an exception's text."""
    holds = order.stored.state == state and value in (None, order.stored.value)
    require(holds, _should_end(f"{state} {value or ''}".strip(), order.stored), [order.task_id])


def begin_with(stored: Stored, ending: str, task_ids: Iterable[str] = ()) -> None:
    """Require a result whose state and value begin with this text."""
    require(str(stored).startswith(ending), _should_end(ending, stored), task_ids)


def succeed(order: Order, returning: object = "done") -> None:
    """Require that the page is fetched and marked ok, and that the task returns this."""
    fetch(order)
    mark(order, "ok")
    end_in(order, "SUCCESS", repr(returning))


def fail(order: Order) -> None:
    reason = _should_end("FAILURE with the site's error", order.stored)
    require(is_failure(order.stored), reason, [order.task_id])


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
    promise = "any process should be able to read the result by its id"
    reason = f"{promise}, but `rpc://` gives it only to the process that sent the task"
    require(not isinstance(caller.backend, RPCBackend), reason)
    reason = f"{promise}, but the app has no result backend"
    require(not isinstance(caller.backend, DisabledBackend), reason)


def retry(order: Order) -> None:
    reason = "the task should retry, but no retry was sent to the queue"
    require(order.trace.retries, reason, order.tasks_for_url)


def not_mark_failed_while_retrying(run: Run | Order) -> None:
    reason = (
        "the URL should not be marked failed until the task gives up,"
        " but it was marked failed while a retry was on its way"
    )
    for attempt in run.trace.attempts:
        require(not story.marked_failed_while_retrying(attempt), reason, [attempt.message.task_id])


def not_swallow_a_retry(run: Run | Order) -> None:
    """Require that an attempt which sends a retry ends in `Retry` or `Ignore`."""
    for attempt in run.trace.attempts:
        if attempt.went_on_after_retry and (ending := attempt.ending):
            reason = (
                "an attempt that sends a retry should end by raising `Retry`,"
                f" but this one sent a retry, and then {ending.how} {ending.value}"
            )
            require(ending.exception == "Ignore", reason, [attempt.message.task_id])


def send_one_retry_at_a_time(run: Run | Order) -> None:
    for attempt in run.trace.attempts:
        sent = len(attempt.retries_sent)
        reason = f"a failure should cause one retry, but one attempt sent {sent} retries"
        require(sent <= 1, reason, [attempt.message.task_id])


def is_as_asked(wait: float, asked: float) -> bool:
    """Return whether a wait is what the site asked for, plus at most a margin or jitter."""
    return asked - ETA_LEEWAY <= wait <= 1.25 * asked + 5


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _requested(count: int) -> str:
    return f"it was requested {times(count)}" if count else "it was never requested"


def _should_end(ending: str, stored: Stored) -> str:
    found = f"the backend says {stored}" if stored.state else f"there is no result ({stored})"
    return f"the task should end in {ending}, but {found}"
