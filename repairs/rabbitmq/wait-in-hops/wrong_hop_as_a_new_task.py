"""Breaks: the order should end in SUCCESS 'done', but the backend says SUCCESS None
Situation: Two waits of 90 minutes

Each hop is a new task with a new id. The order's own task ends at the first hop, and its
caller gets `None`.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task
def crawl(url, wait=0, refusals=0):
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
    crawl.apply_async([url, wait - hop, refusals], countdown=hop)
