"""Breaks: marked failed while a retry was on its way
Situation: A rate limit

The context manager raises again, but only after it has marked the URL. It does that for
`Retry` too.
"""

from contextlib import contextmanager

from newscrawler.client import download
from retrylab.crawler import RateLimited, mark_failed, mark_ok


@contextmanager
def failures_recorded(url):
    try:
        yield
    except Exception:
        mark_failed(url)
        raise


@app.task(bind=True, max_retries=2)
def fetch_feed(self, url):
    with failures_recorded(url):
        try:
            feed = download(self, url)
        except RateLimited as err:
            raise self.retry(exc=err, countdown=err.retry_after) from err
        mark_ok(url)
        return feed.links
