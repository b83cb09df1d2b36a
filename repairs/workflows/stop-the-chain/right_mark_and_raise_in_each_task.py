"""Each task marks the URL and raises when it fails for good. An exception stops the chain, so no
error callback is needed.
"""

from celery import chain
from retrylab.crawler import FetchError, NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except FetchError as err:
        if isinstance(err, NotFound) or self.request.retries == self.max_retries:
            mark_failed(url)
            raise
        raise self.retry(countdown=30)


@app.task
def index(text, url):
    try:
        site.get("https://search.example.com")
    except SiteDown:
        mark_failed(url)
        raise
    redis_client.rpush("index", text)
    mark_ok(url)


def crawl(url):
    return chain(fetch.s(url), index.s(url)).delay()
