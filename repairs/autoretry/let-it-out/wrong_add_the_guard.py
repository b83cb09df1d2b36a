"""Breaks: no retry was sent
Situation: One outage

With `autoretry_for`, there is no `Retry` for a guard to let through. The handler catches
`SiteDown` itself, before Celery can see it.
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(
    autoretry_for=(SiteDown, RateLimited),
    retry_kwargs={"countdown": 5, "max_retries": 2},
)
def fetch(url):
    try:
        site.get(url)
        mark_ok(url)
        return "done"
    except TaskPredicate:
        raise
    except Exception:
        mark_failed(url)
        return "gave up"
