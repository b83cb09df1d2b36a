"""Breaks: retry 1 should wait 30 s, but it waited 180 s
Situation: Down once
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5, retry_backoff=30)
def crawl(self, url):
    spent = self.request.retries >= 5
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if spent:
            mark_failed(url)
            raise
        self.retry(exc=err)
    mark_ok(url)
    return "done"
