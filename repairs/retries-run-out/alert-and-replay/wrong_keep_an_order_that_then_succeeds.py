"""Breaks: `replay()` should not resend an order whose second delivery succeeded
Situation: A second delivery that succeeds

Nothing removes the entry when the same message is delivered again and succeeds, so `replay` repeats
work that is done.
"""

from celery.signals import task_failure
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    if redis_client.hsetnx("failed", task_id, json.dumps([sender.name, args, kwargs])):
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
