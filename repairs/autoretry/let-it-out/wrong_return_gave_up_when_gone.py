"""Breaks: FAILURE with the site's error, but the backend says SUCCESS 'gave up'
Situation: A page that is gone, at once or after an outage

The retries work. But a page that is gone still ends in a `return`, which Celery records as a
success.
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
    retry_kwargs={"countdown": 5, "max_retries": 2},
)
def fetch(url):
    if download(url) is None:
        mark_failed(url)
        return "gave up"
    mark_ok(url)
    return "done"
