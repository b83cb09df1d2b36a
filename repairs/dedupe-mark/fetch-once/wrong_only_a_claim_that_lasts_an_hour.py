"""Breaks: the page should be fetched once, but it was fetched
Situation: A duplicate a year later

The claim is the only record of the fetch. Once it has expired, a duplicate fetches the page
again. Between the two tasks, the grader ages every key by a year, which also expires the first
task's result.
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
        mark_failed(url)
        redis_client.delete(claim)
        raise
    mark_ok(url)
    return "fetched"
