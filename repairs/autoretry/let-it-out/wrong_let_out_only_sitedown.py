"""Breaks: the task should retry, but no retry was sent
Situation: A rate limit

`SiteDown` now reaches `autoretry_for`. But the broad handler still catches `RateLimited`, and
the task treats it as a page that is gone.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except SiteDown:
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
