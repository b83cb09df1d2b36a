"""Breaks: `submit` should return the task's id
Situation: A busy worker, and a mistyped id
"""

from uuid import uuid4

from retrylab.crawler import site


@app.task
def fetch(url, job):
    redis_client.hset("jobs", job, "running")
    try:
        site.get(url)
    except Exception:
        redis_client.hset("jobs", job, "failed")
        raise
    redis_client.hset("jobs", job, "done")


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.delay(url, job)
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
