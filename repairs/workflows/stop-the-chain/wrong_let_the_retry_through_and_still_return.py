"""Breaks: should be empty, but it holds ['gave up']
Situation: A page that is gone
"""

from celery import chain
from retrylab.crawler import NotFound, SiteDown, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except SiteDown as err:
        self.retry(exc=err, countdown=0.1)
    except NotFound:
        mark_failed(url)
        return "gave up"


@app.task
def index(text, url):
    site.get("https://search.example.com")
    redis_client.rpush("index", text)
    mark_ok(url)


def crawl(url):
    return chain(fetch.s(url), index.s(url)).delay()
