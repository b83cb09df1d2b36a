"""The mark is removed before the retry, so attempt 2 can set it again. If a rival sets it first,
the rival fetches the page and attempt 2 skips it. The cost is that a task that is killed leaves
its mark for ever.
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
            self.retry(exc=err, countdown=60)
        mark_failed(url)
        redis_client.srem("seen", url)
        raise
    mark_ok(url)
    return "fetched"
