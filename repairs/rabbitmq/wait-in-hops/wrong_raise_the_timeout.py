"""Breaks: no countdown should be over 20 minutes, but one was 5,400 s (1.5 h)
Situation: Two waits of 90 minutes

The queue exists, and is another team's.
"""

from celery import Celery
from kombu import Queue
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")
app.conf.task_queues = [Queue("celery", queue_arguments={"x-consumer-timeout": 10_800_000})]


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        raise self.retry(exc=err, countdown=err.retry_after)
    return "done"
