"""Breaks: retry 5 should wait 300 s, but it waited 480 s
Situation: A site that is back for the sixth attempt
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    delay = 30 * 2**self.request.retries
    spent = self.request.retries >= 5
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown:
        if spent:
            mark_failed(url)
            raise
        self.retry(countdown=delay)
    mark_ok(url)
    return "done"
