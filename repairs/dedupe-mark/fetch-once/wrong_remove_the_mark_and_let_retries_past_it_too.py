"""Breaks: the page should be fetched once, but it was fetched
Situation: A rival during the countdown

Either change would work alone. Together, they let a rival in during the countdown, and then
let the retry past the rival's mark.
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    if not redis_client.sadd("seen", url) and not self.request.retries:
        return "skipped"
    try:
        site.get(url)
    except SiteDown as err:
        if self.request.retries < self.max_retries:
            redis_client.srem("seen", url)
            self.retry(exc=err, countdown=60)
        mark_failed(url)
        redis_client.srem("seen", url)
        raise
    mark_ok(url)
    return "fetched"
