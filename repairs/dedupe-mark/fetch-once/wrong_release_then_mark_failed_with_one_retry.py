"""Breaks: should be marked ok, but it ended up marked failed
Situation: A rival at every step of giving up

The outage must be as long as this task's own budget, or the rival is too late.
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=1)
def crawl(self, url):
    claim = f"claim:{url}"
    redis_client.set(claim, self.request.id, nx=True, ex=3600)
    if redis_client.get(claim) != self.request.id:
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            self.retry(exc=err, countdown=60)
        redis_client.delete(claim)
        mark_failed(url)
        raise
    mark_ok(url)
    redis_client.persist(claim)
    return "fetched"
