"""Breaks: 10 s at most, but the retry waits 180 s
Situation: One outage

The errors reach `autoretry_for` now, but nothing sets a delay. The default is 180 s.
"""

from retrylab.crawler import NotFound, RateLimited, SiteDown, mark_failed, mark_ok, site


def download(url):
    try:
        return site.get(url)
    except Exception as err:
        print("could not fetch:", err)
        raise


@app.task(autoretry_for=(SiteDown, RateLimited), retry_kwargs={"max_retries": 2})
def fetch(url):
    try:
        download(url)
    except NotFound:
        mark_failed(url)
        raise
    mark_ok(url)
    return "done"
