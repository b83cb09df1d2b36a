"""Breaks: after a 429 the task should wait 5,400 s (1.5 h), but it waited 1,200 s
Situation: Two waits of 90 minutes

The countdown is short enough for RabbitMQ, but the task then asks the site long before it was
told to.
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        raise self.retry(exc=err, countdown=min(err.retry_after, 20 * 60))
    return "done"
