"""Hop until a date, which the message carries with the count of requests."""

import time

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=None)
def crawl(self, url, due=0, asked=0):
    if time.time() >= due:
        try:
            site.get(url)
            return "done"
        except RateLimited as err:
            asked += 1
            if asked == 3:
                raise
            due = time.time() + err.retry_after
    countdown = min(due - time.time(), 1200)
    raise self.retry(args=[url], kwargs={"due": due, "asked": asked}, countdown=countdown)
