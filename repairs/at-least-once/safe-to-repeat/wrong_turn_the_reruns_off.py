"""Breaks: Killed twice: the page should be fetched
Situation: Killed twice
"""

from retrylab.crawler import mark_ok, site


def pages_billed():
    return int(redis_client.get("billed") or 0)


@app.task(bind=True, max_retries=2, acks_late=False, reject_on_worker_lost=False)
def crawl(self, url):
    site.get(url)
    redis_client.incr("billed")
    mark_ok(url)
    return "done"
