"""Breaks: should wait the 120 s that the site asked for
Situation: A site that never recovers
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
            raise self.retry(countdown=0.1) from err
        mark_ok(url)
        return feed.links
