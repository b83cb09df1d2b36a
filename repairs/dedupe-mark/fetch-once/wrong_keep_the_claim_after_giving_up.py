"""Breaks: should try again, but it did not fetch the page
Situation: New tasks for two pages, after a long outage of one
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    redis_client.set(f"claim:{url}", self.request.id, nx=True)
    if redis_client.get(f"claim:{url}") != self.request.id:
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            self.retry(exc=err, countdown=0.2)
        mark_failed(url)
        raise
    mark_ok(url)
    return "fetched"
