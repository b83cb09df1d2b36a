"""Breaks: That makes 4 requests for example.com/a, but the site got 6
Situation: Three failed orders for two pages

A second `replay()` sends the orders that are still on their way.
"""

from celery.signals import task_failure, task_success
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    redis_client.hset("failed", task_id, json.dumps([sender.name, args, kwargs]))
    if redis_client.sadd("alerted", task_id):
        alert(f"{sender.name} failed: {exception!r}")


@task_success.connect
def forget(sender, **details):
    redis_client.hdel("failed", sender.request.id)


def replay():
    for task_id, entry in redis_client.hgetall("failed").items():
        name, args, kwargs = json.loads(entry)
        redis_client.srem("alerted", task_id)
        app.signature(name, args, kwargs).apply_async(task_id=task_id)


@app.task(
    acks_late=True,
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
