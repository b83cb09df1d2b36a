"""Breaks: the retry waits 16 s
Situation: A rate limit
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except NotFound as err:
        print("could not fetch:", err)
        return None


@app.task(
    autoretry_for=(SiteDown, RateLimited),
    retry_backoff=8,
    retry_jitter=False,
    retry_kwargs={"max_retries": 2},
)
def fetch(url):
    if download(url) is None:
        mark_failed(url)
        raise NotFound(url)
    mark_ok(url)
    return "done"
