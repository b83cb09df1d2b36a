"""On Redis, `result_backend_always_retry` has no limit unless you set one. The handler marks a
failure without waiting for the backend, and the signal covers a killed process.
"""

from celery.signals import task_failure
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True


@task_failure.connect
def alert(task_id, args, **details):
    mark_failed(args[0])
    redis_client.rpush("alerts", task_id)


@app.task(acks_late=True)
def crawl(url):
    try:
        for link in site.get(url).links:
            site.get(link)
    except Exception:
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"


def progress(url, task_id):
    return status(url)
