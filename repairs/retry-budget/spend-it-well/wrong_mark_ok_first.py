"""Breaks: the page should be fetched first
Situation: A page that is gone
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    mark_ok(url)
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
            raise
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    return "done"
