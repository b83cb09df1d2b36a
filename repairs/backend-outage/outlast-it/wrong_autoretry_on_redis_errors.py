"""Breaks: the task should end in SUCCESS 'done', but the backend says PENDING
Situation: A success during an outage

The write comes after the function has returned, where `autoretry_for` cannot see its error.
"""

from celery.signals import task_failure
from redis import RedisError
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"


@task_failure.connect
def alert(task_id, args, **details):
    mark_failed(args[0])
    redis_client.rpush("alerts", task_id)


@app.task(acks_late=True, autoretry_for=(RedisError,), max_retries=None)
def crawl(url):
    for link in site.get(url).links:
        site.get(link)
    mark_ok(url)
    return "done"


def progress(url, task_id):
    return status(url)
