"""Breaks: should be fetched, but the task stopped after 5 failed requests
Situation: A site that is back for the sixth attempt
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    if self.request.retries >= self.max_retries:
        mark_failed(url)
        raise SiteDown("no retries are left")
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
