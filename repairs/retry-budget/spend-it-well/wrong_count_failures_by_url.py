"""Breaks: again later: attempt 1 sent no retry
Situation: Two pages at once, and one of them again later
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def give_up(url):
    mark_failed(url)
    return "gave up"


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        return give_up(url)
    except SiteDown as err:
        if redis_client.incr(f"failures:{url}") > self.max_retries:
            return give_up(url)
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
