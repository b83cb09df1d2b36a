"""Breaks: the retry should wait 3,600 s (1 h), but its countdown was 1,200 s
Situation: A wait of one hour

The task asks the site again long before it was told to.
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
        wait = max(2**self.request.retries, min(asked, 20 * 60))
        raise self.retry(exc=err, countdown=wait)
    return "done"
