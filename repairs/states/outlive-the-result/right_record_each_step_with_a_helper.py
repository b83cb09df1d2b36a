"""The task records each step itself, so nothing depends on Celery's result. `submit` writes its
record before it sends.
"""

from uuid import uuid4

from retrylab.crawler import site


def record(status):
    redis_client.hset("jobs", fetch.request.id, status)


@app.task
def fetch(url):
    record("running")
    try:
        site.get(url)
    except Exception:
        record("failed")
        raise
    record("done")


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
