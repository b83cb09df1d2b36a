"""Breaks: a rival task ran between lines
Situation: A rival at every step
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if redis_client.get(url) not in (None, self.request.id):
        return "skipped"
    redis_client.set(url, self.request.id)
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
