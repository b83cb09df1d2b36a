"""Breaks: never fetched
Situation: Down once
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url):
        return "fetched"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            self.retry(exc=err, countdown=0.2)
        mark_failed(url)
        raise
    mark_ok(url)
    return "fetched"
