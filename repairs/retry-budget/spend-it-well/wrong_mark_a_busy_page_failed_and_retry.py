"""Breaks: marked failed while a retry was on its way
Situation: A busy site
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=5)
def crawl(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        mark_failed(url)
        self.retry(exc=err, countdown=err.retry_after)
    except NotFound:
        mark_failed(url)
        raise
    except SiteDown as err:
        if self.request.retries >= self.max_retries:
            mark_failed(url)
            raise
        self.retry(exc=err, countdown=min(30 * 2**self.request.retries, 300))
    mark_ok(url)
    return "done"
