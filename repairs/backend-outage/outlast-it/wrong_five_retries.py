"""Breaks: the task should end in SUCCESS 'done', but the backend says PENDING
Situation: A success during an outage

The sleeps between tries start at about 10 ms, so five retries are over within a second.
"""

from celery.signals import task_failure
from retrylab.crawler import mark_failed, mark_ok, site, status

app.conf.result_backend = "redis://results"
app.conf.result_backend_always_retry = True
app.conf.result_backend_max_retries = 5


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
