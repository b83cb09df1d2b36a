"""Breaks: marked failed while a retry was on its way
Situation: Down once

`Retry` now reaches the worker, but the handler catches it first. So every retry marks the URL
as failed.
"""

from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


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
    except Exception:
        mark_failed(url)
        raise
