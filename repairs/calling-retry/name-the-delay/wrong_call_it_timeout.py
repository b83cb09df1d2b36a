"""Breaks: the retry waits 180 s
Situation: A rate limit

`timeout` is not the delay. It reaches kombu's `publish`, where it is how long to wait for the
broker. Nothing sets a delay, so the retry waits the default 180 s.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, timeout=err.retry_after)
    except SiteDown as err:
        self.retry(exc=err, countdown=5)
    except NotFound:
        mark_failed(url)
        return "broken"
    mark_ok(url)
    return "alive"
