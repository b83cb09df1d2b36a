"""Breaks: the order should be charged once, but it was charged twice
Situation: 7. One bill

Each call of `delay` has a new task id, so an order that is sent twice is charged twice.
"""

import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(bind=True, max_retries=5, acks_late=True, reject_on_worker_lost=True)
def crawl(self, order, url, timeout=10):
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
    billing.charge(order, key=self.request.id)
    redis_client.delete(runs)
    return page.links
