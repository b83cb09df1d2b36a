"""Breaks: should return 'failed', but it returned 'running'
Situation: A fetch that raises
"""

from uuid import uuid4

from retrylab.crawler import site


def record(status):
    redis_client.hset("jobs", fetch.request.id, status)


@app.task
def fetch(url):
    record("running")
    site.get(url)
    record("done")


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
