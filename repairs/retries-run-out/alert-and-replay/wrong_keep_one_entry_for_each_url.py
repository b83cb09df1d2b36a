"""Breaks: That makes 6 requests for example.com/a, but the site got 3
Situation: Three failed orders for two pages
"""

import json

from celery.signals import task_failure
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    if redis_client.hsetnx("failed", repr([args, kwargs]), json.dumps([sender.name, args, kwargs])):
        alert(f"{sender.name} failed: {exception!r}")


def replay():
    for task_id, entry in redis_client.hgetall("failed").items():
        name, args, kwargs = json.loads(entry)
        app.signature(name, args, kwargs).delay()
        redis_client.hdel("failed", task_id)


@app.task(
    acks_late=True,
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
