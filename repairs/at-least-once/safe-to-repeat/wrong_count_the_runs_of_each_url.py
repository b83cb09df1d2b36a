"""Breaks: 5 orders should be billed, but `pages_billed()` returned 4
Situation: Five orders for two pages
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, max_retries=2, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.incr(f"runs:{url}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    redis_client.sadd("billed", self.request.id)
    mark_ok(url)
    return "done"
