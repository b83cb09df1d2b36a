"""Breaks: marked failed while a retry was on its way
Situation: The page is down once

The icon's retry gets past `suppress`. But the decorator still catches every `Retry`, and
marks the URL before it raises again.
"""

from contextlib import suppress
from functools import wraps

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def marks_failures(body):
    @wraps(body)
    def wrapper(self, url):
        try:
            return body(self, url)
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
    with suppress(NotFound):  # many pages have no icon
        download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
