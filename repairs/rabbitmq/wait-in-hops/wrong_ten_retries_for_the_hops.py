"""Breaks: but it asked once, and ended in FAILURE MaxRetriesExceededError
Situation: Two waits of four hours

Ten hops cover two waits of 90 minutes, but not one of four hours.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=10)
def crawl(self, url, wait=0, refusals=0):
    if wait <= 0:
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            refusals += 1
            if refusals == 3:
                raise
            wait = err.retry_after
    hop = min(wait, 20 * 60)
    rest = {"wait": wait - hop, "refusals": refusals}
    raise self.retry(args=[url], kwargs=rest, countdown=hop)
