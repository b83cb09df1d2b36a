"""Breaks: should be marked failed, but it was never marked
Situation: A site that stays down

The call ends the retries at five, and the check waits for ten.
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=10)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
            raise
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300), max_retries=5)
    mark_ok(url)
    return "done"
