"""Breaks: the task should retry once through the queue, but it sent no retry
Situation: 4. Retry-After

A real `Retry-After` header is text, which `min` cannot compare with a number.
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
        wait = min(err.retry_after, 600)
        raise self.retry(exc=err, countdown=wait)
    except SiteDown as err:
        limit = min(30 * 2**retries, 600)
        wait = random.uniform(limit / 2, limit)
        raise self.retry(exc=err, countdown=wait)
    billing.charge(order, key=order)
    redis_client.delete(runs)
    return page.links
