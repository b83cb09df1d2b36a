"""Breaks: should be marked failed, but it was never marked
Situation: A page that is gone, at once or after an outage
"""

from retrylab.crawler import RateLimited, SiteDown, mark_ok, site


@app.task(
    autoretry_for=(SiteDown, RateLimited),
    retry_kwargs={"countdown": 0.2, "max_retries": 2},
)
def fetch(url):
    site.get(url)
    mark_ok(url)
    return "done"
