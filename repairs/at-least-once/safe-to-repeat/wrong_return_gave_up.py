"""Breaks: FAILURE, but the backend says SUCCESS 'gave up'
Situation: A page that always kills, and a later order
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return len(redis_client.keys("bill:*"))


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    bill = f"bill:{self.request.id}"
    if redis_client.exists(bill):
        return "done"
    if redis_client.hincrby("starts", self.request.id) >= 4:
        mark_failed(url)
        return "gave up"
    site.get(url)
    mark_ok(url)
    redis_client.set(bill, url)
    return "done"
