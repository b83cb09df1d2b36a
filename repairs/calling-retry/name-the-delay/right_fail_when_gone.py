"""Both delays are passed as `countdown`, and only `NotFound` marks the link. A link that is gone
ends in FAILURE, as the promises allow.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=err.retry_after)
    except SiteDown as err:
        self.retry(exc=err, countdown=5)
    except NotFound:
        mark_failed(url)
        raise
    mark_ok(url)
    return "alive"
