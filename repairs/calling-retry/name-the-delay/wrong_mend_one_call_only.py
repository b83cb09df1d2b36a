"""Breaks: 5 s at most, but the retry waits 180 s
Situation: An outage

The first call is fixed, but `delay=` does not set the delay: `countdown=` does. An outage still
waits the default 180 s.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        try:
            site.get(url)
        except RateLimited as err:
            self.retry(exc=err, countdown=err.retry_after)
        except SiteDown as err:
            self.retry(exc=err, delay=5)
        mark_ok(url)
        return "alive"
    except NotFound:
        mark_failed(url)
        return "broken"
