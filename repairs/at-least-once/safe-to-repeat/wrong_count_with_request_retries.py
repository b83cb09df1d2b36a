"""Breaks: it was still going after 10 attempts
Situation: A page that always kills, and a later order
"""

from retrylab.crawler import mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, max_retries=2, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if self.request.retries > 2:
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    redis_client.sadd("billed", self.request.id)
    mark_ok(url)
    return "done"
