"""Breaks: orders for one URL at once, the task should return the page's links
Situation: 6. A real FAILURE

Orders for one URL use up each other's deliveries.
"""

import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(bind=True, max_retries=5, acks_late=True, reject_on_worker_lost=True)
def crawl(self, order, url, timeout=10):
    retries = self.request.retries
    runs = f"runs:{url}:{retries}"
    if redis_client.incr(runs) > 3:
        raise RuntimeError("delivered too often")
    redis_client.expire(runs, 20)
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
    return page.links
