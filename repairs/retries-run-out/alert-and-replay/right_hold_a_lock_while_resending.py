"""A new failure waits until `replay` has emptied the hash, so it is not lost."""

from celery.signals import task_failure, task_success
from kombu.utils import json
from retrylab.crawler import FetchError, NotFound, site


def alert(text):
    redis_client.rpush("alerts", text)


@task_failure.connect
def keep_and_alert(sender, task_id, args, kwargs, exception, **details):
    entry = json.dumps([sender.name, args, kwargs])
    with redis_client.lock("resending", timeout=60):
        is_new = redis_client.hsetnx("failed", task_id, entry)
    if is_new:
        alert(f"{sender.name} failed: {exception!r}")


@task_success.connect
def forget(sender, **details):
    redis_client.hdel("failed", sender.request.id)


def replay():
    with redis_client.lock("resending", timeout=60):
        for entry in redis_client.hvals("failed"):
            app.signature(*json.loads(entry)).delay()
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
