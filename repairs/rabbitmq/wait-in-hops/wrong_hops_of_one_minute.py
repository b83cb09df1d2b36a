"""Breaks: so a hop should last 15 minutes or more, but the longest was 60 s
Situation: Two waits of 90 minutes

The text asks for long hops, and the reason must say so.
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
    hop = min(wait, 60)
    rest = {"wait": wait - hop, "refusals": refusals}
    raise self.retry(args=[url], kwargs=rest, countdown=hop)
