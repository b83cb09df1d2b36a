"""Breaks: should be marked failed, but it was never marked
Situation: The page is gone
"""

from contextlib import suppress

from retrylab.crawler import NotFound, SiteDown, mark_ok, site


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=0.2)


@app.task(bind=True, max_retries=2)
def crawl(self, url):
    download(self, url)
    with suppress(NotFound):
        download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
