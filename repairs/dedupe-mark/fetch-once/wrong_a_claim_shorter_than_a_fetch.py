"""Breaks: the page should be fetched once, but it was fetched
Situation: A rival half a minute into a slow fetch
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    redis_client.set(url, self.request.id, nx=True, ex=10)
    if redis_client.get(url) != self.request.id:
        return "skipped"
    try:
        site.get(url, timeout=5)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            raise self.retry(exc=err, countdown=30)
        mark_failed(url)
        redis_client.delete(url)
        raise
    mark_ok(url)
    redis_client.persist(url)
    return "fetched"
