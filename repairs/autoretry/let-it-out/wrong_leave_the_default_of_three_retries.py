"""Breaks: it retried 3 times
Situation: A site that stays down or busy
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
    retry_kwargs={"countdown": 5},
)
def fetch(url):
    if download(url) is None:
        mark_failed(url)
        raise NotFound(url)
    mark_ok(url)
    return "done"
