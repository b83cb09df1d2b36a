"""Breaks: `replay()` should find every order that failed again
Situation: Many orders that fail again at once

An order that fails again before the loop has ended is deleted with the rest.
"""

from celery.signals import task_failure, task_success
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    if redis_client.hsetnx("failed", task_id, json.dumps([sender.name, args, kwargs])):
        alert(f"{sender.name} failed: {exception!r}")


@task_success.connect
def forget(sender, **details):
    redis_client.hdel("failed", sender.request.id)


def replay():
    for entry in redis_client.hvals("failed"):
        name, args, kwargs = json.loads(entry)
        app.signature(name, args, kwargs).delay()
    redis_client.delete("failed")


@app.task(
    acks_late=True,
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
