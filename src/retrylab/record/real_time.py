"""The clocks and ids that the lab itself uses, whatever a test has frozen or patched."""

import time
from datetime import UTC, datetime
from os import urandom


class RealTime:
    # In a class, because freezegun replaces these wherever a module holds them.
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)


def celery_time() -> float:
    """Return the time by which Celery dates a message, which a patch of `time.time` misses."""
    return datetime.now(UTC).timestamp()


def new_id() -> str:
    """Return a random id. A test may have patched `uuid.uuid4`, or seeded `random`."""
    return urandom(16).hex()
