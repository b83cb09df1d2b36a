"""Breaks: should give up on attempt 3, but it gave up on attempt 2
Situation: New tasks for two pages, after a long outage of one
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    redis_client.set(url, self.request.id, nx=True)
    if redis_client.get(url) != self.request.id:
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if redis_client.incr("retries") <= 2:
            raise self.retry(exc=err, countdown=60)
        mark_failed(url)
        redis_client.delete(url, "retries")
        raise
    mark_ok(url)
    return "fetched"
