"""Breaks: nothing should be billed, but `pages_billed()` returned 1
Situation: A page that always kills, and a later order
"""

from retrylab.crawler import mark_failed, mark_ok, site


def pages_billed():
    return 1


@app.task(bind=True, max_retries=2, acks_late=True, reject_on_worker_lost=True)
def crawl(self, url):
    if redis_client.incr(f"runs:{self.request.id}") > 3:
        mark_failed(url)
        raise RuntimeError("this page kills the process that reads it")
    site.get(url)
    mark_ok(url)
    return "done"
