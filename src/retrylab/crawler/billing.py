"""A payment service that knows a repeat only by its idempotency key. Its keys never expire."""

from retrylab.crawler import story
from retrylab.crawler.store import bookkeeping, record_for_task
from retrylab.record.describe import without_secrets
from retrylab.record.real_time import new_id
from retrylab.servers.failures import explaining_lost_redis
from retrylab.worker.crash_steps import before_command

__all__ = ["charge", "charges"]

_CHARGES = "charges"  # a hash: for each key, the order that it paid for


@explaining_lost_redis()
def charge(order: str | int, key: str | int | None = None) -> None:
    """Charge for an order, unless some charge has been made with this `key`."""
    before_command("the charge")
    field = new_id() if key is None else str(key)
    is_new = bookkeeping().hsetnx(_CHARGES, field, str(order))
    record_for_task(story.Charged(without_secrets(str(order)), is_repeat=not is_new))


@explaining_lost_redis()
def charges(order: str | int) -> int:
    """Count the order's charges."""
    before_command("reading the charges")
    paid_for: list[str] = bookkeeping().hvals(_CHARGES)
    return paid_for.count(str(order))
