"""Breaks: the process was killed between lines
Situation: A kill at every step

The note and the bill are two commands. A process that is killed between them leaves an order
that is done, and never billed.
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return int(redis_client.get("billed") or 0)


@app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    order = self.request.id
    if redis_client.exists(f"done:{order}"):
        return "done"
    if redis_client.incr(f"runs:{order}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    mark_ok(url)
    if redis_client.set(f"done:{order}", 1, nx=True):
        redis_client.incr("billed")
    return "done"
