"""Breaks: waiting its turn, `job_status` should return 'queued', but it returned 'done'
Situation: A busy worker, and a mistyped id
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
    return "done" if state == "PENDING" else WORDS[state]
