"""Breaks: the task should end in SUCCESS 'done', but the backend says PENDING
Situation: A success during an outage

You hear of the lost write, but the result is still lost.
"""

from celery.signals import task_failure, task_internal_error
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"


@task_failure.connect
@task_internal_error.connect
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
