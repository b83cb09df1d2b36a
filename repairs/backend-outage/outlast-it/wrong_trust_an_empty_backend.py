"""Breaks: after the backend has lost its data, `progress` should return 'ok', but it returned None
Situation: A status page during an outage

The second app does not wait. But an empty backend answers PENDING, and raises nothing.
"""

from celery import Celery
from celery.signals import task_failure
from redis import RedisError
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True
app.conf.result_backend_max_retries = float("inf")
reader = Celery(backend="redis://results", set_as_current=False)


@task_failure.connect
def alert(task_id, args, **details):
    mark_failed(args[0])
    redis_client.rpush("alerts", task_id)


@app.task(acks_late=True)
def crawl(url):
    for link in site.get(url).links:
        site.get(link)
    mark_ok(url)
    return "done"


def progress(url, task_id):
    try:
        state = reader.AsyncResult(task_id).state
    except RedisError:
        return status(url)
    return {"SUCCESS": "ok", "FAILURE": "failed"}.get(state)
