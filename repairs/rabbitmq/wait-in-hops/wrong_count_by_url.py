"""Breaks: the order should ask the site twice, but it asked once, and ended in FAILURE RateLimited
Situation: A page that is always busy, and a later order
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
def crawl(self, url, wait=0):
    if wait <= 0:
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            if redis_client.incr(f"refusals:{url}") >= 3:
                raise
            wait = err.retry_after
    hop = min(wait, 20 * 60)
    raise self.retry(args=[url], kwargs={"wait": wait - hop}, countdown=hop)
