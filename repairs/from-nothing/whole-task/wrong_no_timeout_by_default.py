"""Breaks: a request should give up after 10 s by default
Situation: 5. A request timeout

Most callers pass no `timeout`, and their requests can hang for ever.
"""

import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(bind=True, max_retries=5, acks_late=True, reject_on_worker_lost=True)
def crawl(self, order, url, timeout=None):
    retries = self.request.retries
    runs = f"runs:{self.request.id}:{retries}"
    if redis_client.incr(runs) > 3:
        raise RuntimeError("delivered too often")
    try:
        page = site.get(url, timeout=timeout)
    except RateLimited as err:
        wait = min(int(err.retry_after), 600)
        raise self.retry(exc=err, countdown=wait)
    except SiteDown as err:
        limit = min(30 * 2**retries, 600)
        wait = random.uniform(limit / 2, limit)
        raise self.retry(exc=err, countdown=wait)
    billing.charge(order, key=order)
    redis_client.delete(runs)
    return page.links
