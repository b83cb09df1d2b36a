"""Breaks: a retry should wait in RabbitMQ, but it was sent straight to a worker
Situation: A wait of one hour

These settings change only the default queue. `pages` is created by a route, so its exchange is
still direct.
"""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")
app.conf.task_routes = {"crawler.crawl": {"queue": "pages"}}
app.conf.task_default_queue_type = "quorum"
app.conf.task_default_exchange_type = "topic"


def seconds_in(header):
    with suppress(TypeError, ValueError):
        return float(header)
    with suppress(TypeError, ValueError):
        return mktime_tz(parsedate_tz(header)) - time.time()
    return 0


@app.task(bind=True, name="crawler.crawl", max_retries=2)
def crawl(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        asked = seconds_in(err.retry_after)
        wait = max(2**self.request.retries, min(asked, 4 * 3600))
        raise self.retry(exc=err, countdown=wait)
    return "done"
