"""Breaks: the task should end in SUCCESS 'done', but the backend says PENDING
Situation: A success during an outage

`retry_policy` covers the write itself. But the Redis backend first reads the old state, and that
read fails at once.
"""

from celery.signals import task_failure
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_transport_options = {"retry_policy": {"max_retries": None}}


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
    return status(url)
