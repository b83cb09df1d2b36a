"""Breaks: when a page is gone, the page should be requested once, but it was requested twice
Situation: 2. Narrow errors
"""

import random

from retrylab.crawler import RateLimited, billing, site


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
    # max_retries does not count a rerun after a kill.
    runs = f"runs:{self.request.id}:{retries}"
    redis_client.set(runs, 0, nx=True, ex=86400)
    if redis_client.incr(runs) > 3:
        raise RuntimeError("delivered too often")
    try:
        page = site.get(url, timeout=timeout)
    except RateLimited as err:
        wait = min(int(err.retry_after), 600)
        raise self.retry(exc=err, countdown=wait)
    except Exception as err:
        limit = min(30 * 2**retries, 600)
        wait = random.uniform(limit / 2, limit)
        raise self.retry(exc=err, countdown=wait)
    billing.charge(order, key=order)
    return page.links
