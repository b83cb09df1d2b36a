"""Breaks: for a `Retry-After` of 0.5, the task should retry
Situation: Very short waits

`or` replaces only a wait of 0. Native delayed delivery refuses 0.5 s, so no retry is sent.
"""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(broker="amqp://localhost", backend="redis://localhost")
app.conf.task_routes = {"crawler.crawl": {"queue": "pages"}}
app.conf.task_create_missing_queue_type = "quorum"
app.conf.task_create_missing_queue_exchange_type = "topic"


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
        wait = min(asked, 4 * 3600) or 2**self.request.retries
        raise self.retry(exc=err, countdown=wait)
    return "done"
