"""The context manager no longer catches `Retry`, and it raises what it does catch. The delay is
passed as `countdown`.
"""

from contextlib import contextmanager

from newscrawler.client import download
from retrylab.crawler import FetchError, RateLimited, mark_failed, mark_ok


@contextmanager
def failures_recorded(url):
    try:
        yield
    except FetchError:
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
