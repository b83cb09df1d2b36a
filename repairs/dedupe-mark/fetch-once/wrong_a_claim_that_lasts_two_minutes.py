"""Breaks: the page should be fetched once, but it was fetched
Situation: Duplicates after the fetch, at once and four minutes later
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    redis_client.set(url, self.request.id, nx=True, ex=120)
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
    return "fetched"
