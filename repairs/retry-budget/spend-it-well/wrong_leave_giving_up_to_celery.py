"""Breaks: should be marked failed, but it was never marked
Situation: A site that stays down

The waits are right. But when the retries run out, `retry` raises `SiteDown`, and never
`MaxRetriesExceededError`. Nothing marks the URL.
"""

from celery.exceptions import MaxRetriesExceededError
from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
        mark_ok(url)
        return "done"
    except (NotFound, MaxRetriesExceededError):
        mark_failed(url)
        raise
