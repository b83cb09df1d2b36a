"""The worker calls `on_success` or `on_failure` when the task ends, and their record never
expires. `submit` writes to another key, so it cannot overwrite a quick worker's ending.
"""

from celery import Task
from retrylab.crawler import site

app.conf.task_track_started = True


class Recorded(Task):
    def on_success(self, value, job, args, kwargs):
        redis_client.set(f"ended:{job}", "done")

    def on_failure(self, error, job, args, kwargs, info):
        redis_client.set(f"ended:{job}", "failed")


@app.task(base=Recorded)
def fetch(url):
    site.get(url)


def submit(url):
    job = fetch.delay(url).id
    redis_client.sadd("sent", job)
    return job


def job_status(job):
    if not redis_client.sismember("sent", job):
        return "unknown"
    started = app.AsyncResult(job).state == "STARTED"
    return redis_client.get(f"ended:{job}") or ("running" if started else "queued")
