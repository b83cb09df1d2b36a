"""Breaks: whose result has expired, `job_status` should return 'done', but it returned 'unknown'
Situation: A page that is fetched
"""

from uuid import uuid4

from retrylab.crawler import site


@app.task(bind=True)
def fetch(self, url):
    job = self.request.id
    redis_client.set(f"job:{job}", "running", ex=3600)
    try:
        site.get(url)
    except Exception:
        redis_client.set(f"job:{job}", "failed", ex=3600)
        raise
    redis_client.set(f"job:{job}", "done", ex=3600)


def submit(url):
    job = str(uuid4())
    redis_client.set(f"job:{job}", "queued", ex=3600)
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.get(f"job:{job}") or "unknown"
