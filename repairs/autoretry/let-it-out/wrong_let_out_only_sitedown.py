"""Breaks: the task should retry, but no retry was sent
Situation: A rate limit

`SiteDown` now reaches `autoretry_for`. But the broad handler still catches `RateLimited`, and
treats it as a page that is gone.
"""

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
    except SiteDown:
        raise
    except Exception:
        mark_failed(url)
        return "gave up"
