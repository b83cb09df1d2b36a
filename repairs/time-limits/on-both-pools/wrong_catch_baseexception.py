"""Breaks: on gevent: the task should end in FAILURE, but the backend says SUCCESS
Situation: A slow page, on gevent
"""

from celery.exceptions import TaskPredicate
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=0.2)
        mark_ok(url)
        return "done"
    except TaskPredicate:
        raise
    except BaseException:
        mark_failed(url)
        return "gave up"
