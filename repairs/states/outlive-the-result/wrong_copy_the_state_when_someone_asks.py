"""Breaks: whose result has expired, `job_status` should return 'done', but it returned 'queued'
Situation: A page that is fetched

The record is updated only when somebody asks. If nobody asks before the result expires, the
job stays queued.
"""

from uuid import uuid4

from retrylab.crawler import site

app.conf.task_track_started = True

WORDS = {"PENDING": "queued", "STARTED": "running", "SUCCESS": "done", "FAILURE": "failed"}


@app.task
def fetch(url):
    site.get(url)


def submit(url):
    job = str(uuid4())
    redis_client.hset("jobs", job, "queued")
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    if not redis_client.hexists("jobs", job):
        return "unknown"
    state = app.AsyncResult(job).state
    if state != "PENDING":
        redis_client.hset("jobs", job, WORDS[state])
    return redis_client.hget("jobs", job)
