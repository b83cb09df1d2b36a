"""Breaks: for a killed process, once the order has ended, `progress` should return 'failed'
Situation: No outage

A killed process runs no `except` clause, so its order is never marked.
"""

from celery.signals import task_failure
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True
app.conf.result_backend_max_retries = float("inf")


@task_failure.connect
def alert(task_id, args, **details):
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
