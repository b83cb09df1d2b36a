"""Breaks: should wait the 30 s that the site asked for
Situation: A rate limit
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        try:
            site.get(url)
        except RateLimited:
            self.retry(countdown=0.2)
        except SiteDown as err:
            self.retry(exc=err, countdown=0.2)
        mark_ok(url)
        return "alive"
    except NotFound:
        mark_failed(url)
        return "broken"
