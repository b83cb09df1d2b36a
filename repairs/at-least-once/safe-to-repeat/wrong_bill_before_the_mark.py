"""Breaks: should be marked ok, but it was never marked
Situation: A kill at every step
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    order = self.request.id
    if redis_client.sismember("billed", order):
        return "done"
    if redis_client.incr(f"runs:{order}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    redis_client.sadd("billed", order)
    mark_ok(url)
    return "done"
