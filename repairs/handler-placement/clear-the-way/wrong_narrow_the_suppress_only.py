"""Breaks: marked failed while a retry was on its way
Situation: The page is down once
"""

from contextlib import suppress

from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


def marks_failures(body):
    def crawl(self, url):
        try:
            return body(self, url)
        except Exception:
            mark_failed(url)
            raise

    return crawl


def download(task, url):
    try:
        return site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=0.2)


@app.task(bind=True, max_retries=2)
@marks_failures
def crawl(self, url):
    download(self, url)
    with suppress(NotFound):
        download(self, url + "/icon.png")
    mark_ok(url)
    return "done"
