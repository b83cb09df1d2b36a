"""Breaks: after a 429 the task should wait 90 s, but it waited 1,200 s
Situation: Two pages at once, with waits of 90 seconds and 25 minutes
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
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
    hop = 20 * 60
    raise self.retry(args=[url], kwargs={"wait": wait - hop, "refusals": refusals}, countdown=hop)
