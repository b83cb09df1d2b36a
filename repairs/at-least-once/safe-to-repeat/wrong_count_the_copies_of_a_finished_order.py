"""Breaks: fifty minutes: the URL
Situation: Delivered four times, over fifty minutes

Copies of a finished order count as runs too. The fourth one marks a fetched page as failed.
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.incr(f"runs:{self.request.id}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    redis_client.sadd("billed", self.request.id)
    mark_ok(url)
    return "done"
