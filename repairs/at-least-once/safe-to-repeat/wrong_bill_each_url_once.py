"""Breaks: 5 orders should be billed, but `pages_billed()` returned 2
Situation: Five orders for two pages

Adding to a set is idempotent, but the URL does not identify an order. Two orders for one page
get one bill.
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.sismember("billed", url):
        return "done"
    if redis_client.incr(f"runs:{self.request.id}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    mark_ok(url)
    redis_client.sadd("billed", url)
    return "done"
