"""Breaks: should be marked failed, but it was never marked
Situation: A broken link, at once or after an outage
"""

from retrylab.crawler import RateLimited, SiteDown, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=err.retry_after)
    except SiteDown as err:
        self.retry(exc=err, countdown=0.2)
    mark_ok(url)
    return "alive"
