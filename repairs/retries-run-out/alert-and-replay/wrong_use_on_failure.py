"""Breaks: a failed order should raise 1 alert, but it raised 0
Situation: A killed process

`on_failure` runs in the task's own process, so it is not called when that process is killed.
The signal `task_failure` is still sent.
"""

from celery.signals import task_success
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


def keep_and_alert(sender, exception, task_id, args, kwargs, einfo):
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
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    on_failure=keep_and_alert,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
