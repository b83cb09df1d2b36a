"""Breaks: but it asked 6 times, and ended in FAILURE RateLimited
Situation: Four orders at once for one page

A later order starts afresh, but orders that overlap share one count.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
def crawl(self, url, wait=0):
    if wait <= 0:
        try:
            site.get(url)
            redis_client.delete(url)
            return "done"
        except RateLimited as err:
            if redis_client.incr(url) == 3:
                redis_client.delete(url)
                raise
            wait = err.retry_after
    hop = min(wait, 20 * 60)
    rest = {"wait": wait - hop}
    raise self.retry(args=[url], kwargs=rest, countdown=hop)
