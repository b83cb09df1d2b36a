"""Breaks: Killed twice: the page should be fetched
Situation: Killed twice
"""

from retrylab.crawler import mark_ok, site


def pages_billed():
    return redis_client.scard("billed")


@app.task(bind=True, max_retries=2, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.sadd("billed", self.request.id):
        site.get(url)
    mark_ok(url)
    return "done"
