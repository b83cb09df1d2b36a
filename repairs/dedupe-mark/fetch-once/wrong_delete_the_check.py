"""Breaks: should be fetched once, but it was fetched
Situation: Duplicates after the fetch, at once and four minutes later
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            self.retry(exc=err, countdown=0.2)
        mark_failed(url)
        raise
    mark_ok(url)
    return "fetched"
