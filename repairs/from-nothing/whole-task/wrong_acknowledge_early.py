"""Breaks: the task should return the page's links, but the backend says PENDING
Situation: 8. A deploy

`reject_on_worker_lost` does nothing without `acks_late`. The message is acknowledged as the
task starts, so a deploy loses it.
"""

import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(bind=True, max_retries=5, reject_on_worker_lost=True)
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
    billing.charge(order, key=f"crawl:{order}")
    redis_client.delete(runs)
    return page.links
