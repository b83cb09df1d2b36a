"""`Retry` is not a `FetchError`, so it reaches the worker. When the retries run out, `retry`
raises the site's error, which the handler does catch.
"""

from retrylab.crawler import FetchError, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        task.retry(exc=err, countdown=30)
    except RateLimited as err:
        task.retry(exc=err, countdown=err.retry_after)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        download(self, url)
        mark_ok(url)
        return "done"
    except FetchError:
        mark_failed(url)
        raise
