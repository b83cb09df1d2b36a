"""Breaks: That makes 1 request for example.com/a, but the site got 2
Situation: A message that is delivered again an hour later

The alert is deduplicated, and the entry is not.
"""

from celery.signals import task_failure
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    redis_client.rpush("failed", json.dumps([sender.name, args, kwargs]))
    if redis_client.sadd("seen", task_id):
        alert(f"{sender.name} failed: {exception!r}")


def replay():
    for entry in redis_client.lpop("failed", 1000) or []:
        name, args, kwargs = json.loads(entry)
        app.signature(name, args, kwargs).delay()


@app.task(
    acks_late=True,
    autoretry_for=(FetchError,),
    dont_autoretry_for=(NotFound,),
    max_retries=2,
    default_retry_delay=60,
)
def crawl(url):
    return site.get(url).text
