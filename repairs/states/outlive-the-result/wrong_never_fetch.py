"""Breaks: never fetched
Situation: A busy worker, and a mistyped id
"""

from uuid import uuid4


def record(status):
    redis_client.hset("jobs", fetch.request.id, status)


@app.task
def fetch(url):
    record("done")


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
