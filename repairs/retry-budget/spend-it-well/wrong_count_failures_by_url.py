"""Breaks: again later: the site was down, so attempt 1 should send a retry
Situation: Two pages at once, and one of them again later
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if redis_client.incr(f"failures:{url}") > self.max_retries:
            mark_failed(url)
            raise
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
