"""Breaks: at once, but it would wait for the backend
Situation: A status page during an outage

`result_backend_always_retry` applies to reads too. `.state` does not raise, so the handler never
runs, and the page hangs.
"""

from celery.signals import task_failure
from redis import RedisError
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True
app.conf.result_backend_max_retries = float("inf")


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
        state = app.AsyncResult(task_id).state
    except RedisError:
        state = None
    return {"SUCCESS": "ok", "FAILURE": "failed"}.get(state) or status(url)
