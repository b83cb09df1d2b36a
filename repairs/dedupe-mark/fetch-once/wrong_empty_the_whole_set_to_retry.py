"""Breaks: the other page should be fetched once, but it was fetched
Situation: New tasks for two pages, after a long outage of one
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "skipped"
    try:
        site.get(url, timeout=5)
    except SiteDown as err:
        redis_client.delete("seen")
        if self.request.retries < self.max_retries:
            raise self.retry(exc=err, countdown=30)
        mark_failed(url)
        raise
    mark_ok(url)
    return "fetched"
