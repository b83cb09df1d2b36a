import random

from retrylab.crawler import RateLimited, SiteDown, billing, site


@app.task(acks_late=True, reject_on_worker_lost=True, ignore_result=True)
def charge(order):
    billing.charge(order, key=order)


def wait_after(error, retries):
    if isinstance(error, RateLimited):
        return min(int(error.retry_after), 600) + random.randint(0, 5)
    return random.randint(0, 30 * 2**retries)


@app.task(bind=True, max_retries=5, acks_late=True, reject_on_worker_lost=True)
def crawl(self, order, url, timeout=10):
    unfinished = f"unfinished:{self.request.id}"
    if redis_client.incr(unfinished) > 4:
        raise RuntimeError("this page kills the process that reads it")
    try:
        page = site.get(url, timeout=timeout)
    except (RateLimited, SiteDown) as err:
        raise self.retry(exc=err, countdown=wait_after(err, self.request.retries))
    finally:
        redis_client.delete(unfinished)
    charge.delay(order)
    return page.links
