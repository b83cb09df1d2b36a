"""Breaks: the page should be fetched once, but it was fetched
Situation: Duplicates after the fetch, at once and four minutes later
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            redis_client.srem("seen", url)
            self.retry(exc=err, countdown=0.2)
        redis_client.srem("seen", url)
        mark_failed(url)
        raise
    redis_client.srem("seen", url)
    mark_ok(url)
    return "fetched"
