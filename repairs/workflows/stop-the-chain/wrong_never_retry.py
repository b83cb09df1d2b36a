"""Breaks: `fetch` should retry when the site is down
Situation: A site that stays down
"""

from celery import chain
from retrylab.crawler import NotFound, mark_failed, mark_ok, site


@app.task(bind=True, max_retries=2)
def fetch(self, url):
    try:
        return site.get(url).text
    except NotFound:
        mark_failed(url)
        raise


@app.task
def index(text, url):
    site.get("https://search.example.com")
    redis_client.rpush("index", text)
    mark_ok(url)


@app.task
def give_up(url):
    mark_failed(url)


def crawl(url):
    return chain(fetch.s(url), index.s(url)).on_error(give_up.si(url)).delay()
