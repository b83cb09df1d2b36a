"""The task writes each step to a record that lasts a month. Nothing reads Celery's state any
more, so the backend can go.
"""

from uuid import uuid4

from retrylab.crawler import site

app.conf.result_backend = None

MONTH = 30 * 24 * 60 * 60


@app.task(bind=True)
def fetch(self, url):
    job = self.request.id
    redis_client.set(f"job:{job}", "running", ex=MONTH)
    try:
        site.get(url)
    except Exception:
        redis_client.set(f"job:{job}", "failed", ex=MONTH)
        raise
    redis_client.set(f"job:{job}", "done", ex=MONTH)


def submit(url):
    job = str(uuid4())
    redis_client.set(f"job:{job}", "queued", ex=MONTH)
    fetch.apply_async([url], task_id=job)
    return job


def job_status(job):
    return redis_client.get(f"job:{job}") or "unknown"
