"""Keep the dashboard up to date when something goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from retrylab.crawler import mark_failed


@contextmanager
def failures_recorded(url: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        mark_failed(url)
