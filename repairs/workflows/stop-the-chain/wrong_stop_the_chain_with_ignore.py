"""Breaks: FAILURE, but its state is PENDING
Situation: A page that is gone

`Ignore` does stop the chain, but it stores no state. The workflow's result stays PENDING for
ever.
"""

from celery import chain
from celery.exceptions import Ignore
from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)
    except NotFound:
        mark_failed(url)
        raise Ignore()


@app.task
def index(text, url):
    site.get("https://search.example.com")
    redis_client.rpush("index", text)
    mark_ok(url)


def crawl(url):
    return chain(fetch.s(url), index.s(url)).delay()
