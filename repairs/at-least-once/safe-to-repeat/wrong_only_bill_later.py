"""Breaks: 1 order should be billed, but `pages_billed()` returned 3
Situation: Delivered four times, over fifty minutes
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return int(redis_client.get("billed") or 0)


@app.task(bind=True, max_retries=2, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.incr(f"runs:{self.request.id}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    redis_client.incr("billed")
    mark_ok(url)
    return "done"
