"""Breaks: the task should stop, but it was still going after 49 attempts
Situation: Two waits of four hours

The count has expired by the time that the site is asked again.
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
            refusals = redis_client.incr(self.request.id)
            redis_client.expire(self.request.id, 2 * 3600)
            if refusals == 3:
                raise
            wait = err.retry_after
    hop = min(wait, 20 * 60)
    rest = {"wait": wait - hop}
    raise self.retry(args=[url], kwargs=rest, countdown=hop)
