"""Breaks: marked failed while a retry was on its way
Situation: An outage
"""

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2, soft_time_limit=1, time_limit=2)
def crawl(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=0.2)
        mark_ok(url)
        return "done"
    except NotFound:
        mark_failed(url)
        raise
    except BaseException:
        mark_failed(url)
        raise
