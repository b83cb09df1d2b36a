"""Each attempt counts its own deliveries, and the charge's key is made from the order. A wait
may be anything up to the maximum.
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
        wait = random.uniform(0, limit)
        raise self.retry(exc=err, countdown=wait)
    billing.charge(order, key=f"crawl:{order}")
    redis_client.delete(runs)
    return page.links
