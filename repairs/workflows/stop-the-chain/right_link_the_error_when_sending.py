"""`link_error` on the chain attaches the callback to each of its tasks. `fetch` raises when it
gives up, which stops the chain.
"""

from celery import chain
from retrylab.crawler import SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=30)


@app.task
def index(text, url):
    site.get("https://search.example.com")
    redis_client.rpush("index", text)
    mark_ok(url)


@app.task
def give_up(url):
    mark_failed(url)


def crawl(url):
    return chain(fetch.s(url), index.s(url)).apply_async(link_error=give_up.si(url))
