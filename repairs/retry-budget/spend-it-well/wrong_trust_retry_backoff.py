"""Breaks: retry 1 should wait 30 s, but it waited 180 s
Situation: Down once

`retry_backoff` applies only to `autoretry_for`. A call of `self.retry()` ignores it, and
waits the default 180 s.
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5, retry_backoff=30, retry_backoff_max=300, retry_jitter=False)
def crawl(self, url):
    try:
        site.get(url)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
            raise
        self.retry(exc=err)
    mark_ok(url)
    return "done"
