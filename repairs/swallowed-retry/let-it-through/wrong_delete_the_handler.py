"""Breaks: should be marked failed, but it was never marked
Situation: A page that is gone
"""

from retrylab.crawler import RateLimited, SiteDown, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        task.retry(exc=err, countdown=0.2)
    except RateLimited as err:
        task.retry(exc=err, countdown=err.retry_after)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    download(self, url)
    mark_ok(url)
    return "done"
