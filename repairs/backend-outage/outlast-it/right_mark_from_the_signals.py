"""The worker waits for the backend, and then a signal marks the order. `progress` reads only
that mark.
"""

from celery.signals import task_failure, task_success
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True
app.conf.result_backend_max_retries = float("inf")


@task_failure.connect
def alert(task_id, args, **details):
    mark_failed(args[0])
    redis_client.rpush("alerts", task_id)


@task_success.connect
def record(sender, **details):
    mark_ok(sender.request.args[0])


@app.task(acks_late=True)
def crawl(url):
    for link in site.get(url).links:
        site.get(link)
    return "done"


def progress(url, task_id):
    return status(url)
