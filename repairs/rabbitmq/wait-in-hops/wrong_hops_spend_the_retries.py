"""Breaks: but it asked once, and ended in FAILURE MaxRetriesExceededError
Situation: Two waits of 90 minutes

Each hop is a retry, so the hops use up `max_retries` before the first wait is over.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=2)
def crawl(self, url, wait=0):
    if wait <= 0:
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            wait = err.retry_after
    hop = min(wait, 20 * 60)
    raise self.retry(args=[url], kwargs={"wait": wait - hop}, countdown=hop)
