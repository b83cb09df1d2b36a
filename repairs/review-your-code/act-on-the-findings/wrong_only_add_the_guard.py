"""Breaks: the task should retry, but no retry was sent
Situation: A rate limit

The first positional argument of `retry` is `args`, and not the delay. So the retry is never
sent.
"""

from contextlib import contextmanager

from celery.exceptions import TaskPredicate
from newscrawler.client import download
from retrylab.crawler import RateLimited, mark_failed, mark_ok


@contextmanager
def failures_recorded(url):
    try:
        yield
    except TaskPredicate:
        raise
    except Exception:
        mark_failed(url)
        raise


@app.task(bind=True, max_retries=2)
def fetch_feed(self, url):
    with failures_recorded(url):
        try:
            feed = download(self, url)
        except RateLimited as err:
            raise self.retry(err.retry_after) from err
        mark_ok(url)
        return feed.links
