"""Breaks: an order that is delivered twice should raise 1 alert, but it raised 2
Situation: A message that is delivered again an hour later

The entry is stored once for each task id, but every delivery that fails raises an alert.
"""

from celery.signals import task_failure, task_success
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    redis_client.hset("failed", task_id, json.dumps([sender.name, args, kwargs]))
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
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
