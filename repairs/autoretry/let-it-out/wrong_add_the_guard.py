"""Breaks: no retry was sent
Situation: One outage

With `autoretry_for`, there is no `Retry` for a guard to let through. The handler catches
`SiteDown` itself, before Celery can see it.
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except TaskPredicate:
        raise
    except Exception as err:
        print("could not fetch:", err)
        return None


@app.task(autoretry_for=(SiteDown, RateLimited), retry_kwargs={"max_retries": 2, "countdown": 10})
def fetch(url):
    if download(url) is None:
        mark_failed(url)
        raise NotFound(url)
    mark_ok(url)
    return "done"
