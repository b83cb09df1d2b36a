"""Breaks: should be marked failed, but it was never marked
Situation: A site that stays down

With `exc=err`, `retry` raises that error when the retries run out, and never
`MaxRetriesExceededError`. So the handler misses it.
"""

from celery.exceptions import MaxRetriesExceededError
from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        task.retry(exc=err, countdown=30)
    except RateLimited as err:
        task.retry(exc=err, countdown=err.retry_after)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    try:
        download(self, url)
        mark_ok(url)
        return "done"
    except (NotFound, MaxRetriesExceededError):
        mark_failed(url)
        raise
