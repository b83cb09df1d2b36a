"""Breaks: for example.com/a, only a link that is gone should be marked failed
Situation: A site that stays busy or down

Both calls are right. But when the retries run out, `retry` raises the site's error, and the
broad handler marks a busy link as broken.
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import RateLimited, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def check(self, url):
    try:
        try:
            site.get(url)
        except RateLimited as err:
            self.retry(exc=err, countdown=err.retry_after)
        except SiteDown as err:
            self.retry(exc=err, countdown=5)
        mark_ok(url)
        return "alive"
    except TaskPredicate:
        raise
    except Exception:
        mark_failed(url)
        return "broken"
