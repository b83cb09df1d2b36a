"""Breaks: an error that is not a FetchError, `job_status` should return 'failed'
Situation: A fetch that raises

Only a `FetchError` is recorded. After any other exception, the job is running for ever.
"""

from uuid import uuid4

from retrylab.crawler import FetchError, site


@app.task(bind=True)
def fetch(self, url):
    job = self.request.id
    redis_client.hset("jobs", job, "running")
    try:
        site.get(url)
    except FetchError:
        redis_client.hset("jobs", job, "failed")
        raise
    redis_client.hset("jobs", job, "done")


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
