"""Breaks: FAILURE with the site's error, but the backend says SUCCESS []
Situation: A feed that is gone

Both findings are fixed. But the context manager still swallows the error, so a feed that is
gone succeeds with no links.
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


@app.task(bind=True, max_retries=2)
def fetch_feed(self, url):
    with failures_recorded(url):
        try:
            feed = download(self, url)
        except RateLimited as err:
            raise self.retry(exc=err, countdown=err.retry_after) from err
        mark_ok(url)
        return feed.links
    return []
