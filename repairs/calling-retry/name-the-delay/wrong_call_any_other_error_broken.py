"""Breaks: one that raised `ValueError` was marked failed
Situation: An unexpected error
"""

from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        site.get(url)
    except RateLimited as err:
        self.retry(exc=err, countdown=err.retry_after)
    except SiteDown as err:
        self.retry(exc=err, countdown=5)
    except Exception:
        mark_failed(url)
        return "broken"
    mark_ok(url)
    return "alive"
