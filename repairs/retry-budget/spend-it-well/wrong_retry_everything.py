"""Breaks: a page that is gone should not be retried
Situation: A page that is gone
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    delay = min(30 * 2**self.request.retries, 300)
    spent = self.request.retries >= 5
    try:
        site.get(url)
    except NotFound:
        self.retry(countdown=delay)
    except SiteDown:
        if spent:
            mark_failed(url)
            raise
        self.retry(countdown=delay)
    mark_ok(url)
    return "done"
