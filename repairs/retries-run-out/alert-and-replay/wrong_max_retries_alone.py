"""Breaks: the task should retry, but no retry was sent to the queue
Situation: A site that is back for the last attempt
"""

import json

from celery.signals import task_failure, task_success
from retrylab.crawler import site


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
    for task_id, entry in redis_client.hgetall("failed").items():
        name, args, kwargs = json.loads(entry)
        app.signature(name, args, kwargs).delay()
        redis_client.hdel("failed", task_id)


@app.task(
    acks_late=True,
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
