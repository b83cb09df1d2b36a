"""Breaks: should be marked ok, but it ended up marked failed
Situation: A rival at every step of giving up

A rival fetches the page between the two lines, and its ok is overwritten.
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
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
