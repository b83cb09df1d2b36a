"""The bill is one key for each task id, so writing it twice changes nothing. It is written last,
and also tells a later copy that the order is done.
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return len(redis_client.keys("bill:*"))


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    bill = f"bill:{self.request.id}"
    if redis_client.exists(bill):
        return "done"
    if redis_client.incr(f"starts:{self.request.id}") >= 4:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    mark_ok(url)
    redis_client.set(bill, url)
    return "done"
