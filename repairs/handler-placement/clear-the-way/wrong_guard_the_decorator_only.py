"""Breaks: sent a retry, and then returned
Situation: The icon is down once

The decorator lets `Retry` through, but `suppress(Exception)` still swallows the icon's retry.
The attempt does not stop there: it marks the URL ok, with no icon and a retry on its way.
"""

from contextlib import suppress
from functools import wraps

from celery.exceptions import TaskPredicate
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


def marks_failures(body):
    @wraps(body)
    def wrapper(self, url):
        try:
            return body(self, url)
        except TaskPredicate:
            raise
        except Exception:
            mark_failed(url)
            raise

    return wrapper


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=30)


@app.task(bind=True, max_retries=2)
@marks_failures
def crawl(self, url):
    download(self, url)
    with suppress(Exception):  # many pages have no icon
        download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
