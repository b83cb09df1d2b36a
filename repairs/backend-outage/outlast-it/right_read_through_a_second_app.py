"""The second app has the default settings, so its reads fail at once, and the mark answers."""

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
    return {"SUCCESS": "ok", "FAILURE": "failed"}.get(state) or status(url)
