"""A second task does the waiting, 15 minutes at a time. `replace` keeps the order's id, and uses
up no retries.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True)
def crawl(self, url, requests=1):
    try:
        site.get(url)
    except RateLimited as err:
        if requests == 3:
            raise
        return self.replace(pause.si(err.retry_after, url, requests + 1))
    return "done"


@app.task(bind=True)
def pause(self, seconds, url, requests):
    if seconds <= 15 * 60:
        return self.replace(crawl.si(url, requests).set(countdown=seconds))
    return self.replace(pause.si(seconds - 15 * 60, url, requests).set(countdown=15 * 60))
