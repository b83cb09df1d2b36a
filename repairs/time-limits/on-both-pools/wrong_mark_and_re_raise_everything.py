"""Breaks: marked failed while a retry was on its way
Situation: An outage

`BaseException` catches the limit on both pools. Without the guard it also catches `Retry`,
and marks the URL during an outage.
"""

from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=30)
        mark_ok(url)
        return "done"
    except BaseException:
        mark_failed(url)
        raise
