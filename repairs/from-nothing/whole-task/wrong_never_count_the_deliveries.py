"""Breaks: it should be requested 6 times at most, but the task came back again
Situation: 8. A killed process
"""

import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(
    bind=True,
    max_retries=5,
    acks_late=True,
    reject_on_worker_lost=True,
    soft_time_limit=60,
    time_limit=90,
)
def crawl(self, order, url, timeout=10):
    retries = self.request.retries
    try:
        page = site.get(url, timeout=timeout)
    except RateLimited as err:
        wait = min(int(err.retry_after), 600)
        raise self.retry(exc=err, countdown=wait)
    except SiteDown as err:  # or TimedOut
        limit = min(30 * 2**retries, 600)
        wait = random.uniform(limit / 2, limit)
        raise self.retry(exc=err, countdown=wait)
    billing.charge(order, key=order)
    return page.links
