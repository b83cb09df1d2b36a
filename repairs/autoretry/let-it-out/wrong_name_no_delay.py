"""Breaks: 5 s at most, but the retry waits 180 s
Situation: One outage
"""

from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(
    autoretry_for=(SiteDown, RateLimited),
    retry_kwargs={"max_retries": 2},
)
def fetch(url):
    try:
        site.get(url)
        mark_ok(url)
        return "done"
    except (SiteDown, RateLimited):
        raise
    except Exception:
        mark_failed(url)
        raise
