"""Breaks: ended before submit returned, `job_status` should return 'done'
Situation: A worker that is quicker than the caller

`submit` writes its record after it has sent the task. A quick worker finishes first, and
`queued` then overwrites `done`.
"""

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
    job = fetch.delay(url).id
    redis_client.hset("jobs", job, "queued")
    return job


def job_status(job):
    return redis_client.hget("jobs", job) or "unknown"
