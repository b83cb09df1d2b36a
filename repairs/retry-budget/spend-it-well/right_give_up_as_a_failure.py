"""The delay is worked out by hand. On the last attempt the URL is marked, and `retry` then
raises `err` without sending anything.
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
