"""Breaks: should be marked failed, but it was never marked
Situation: A site that never recovers
"""

from contextlib import contextmanager

from newscrawler.client import download
from retrylab.crawler import RateLimited, mark_ok


@contextmanager
def failures_recorded(url):
    yield


@app.task(bind=True, max_retries=2)
def fetch_feed(self, url):
    with failures_recorded(url):
        try:
            feed = download(self, url)
        except RateLimited as err:
            raise self.retry(countdown=err.retry_after) from err
        mark_ok(url)
        return feed.links
    return []
