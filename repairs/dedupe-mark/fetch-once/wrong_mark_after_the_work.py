"""Breaks: the page should be fetched once, but it was fetched
Situation: A rival half a minute into a slow fetch
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if redis_client.sismember("seen", url):
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            self.retry(exc=err, countdown=0.2)
        mark_failed(url)
        raise
    redis_client.sadd("seen", url)
    mark_ok(url)
    return "fetched"
