"""Breaks: for example.com/b, only a link that is gone should be marked failed
Situation: A site that stays busy or down
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=err.retry_after)
    except SiteDown as err:
        if self.request.retries == self.max_retries:
            mark_failed(url)
        self.retry(exc=err, countdown=5)
    except NotFound:
        mark_failed(url)
        return "broken"
    mark_ok(url)
    return "alive"
