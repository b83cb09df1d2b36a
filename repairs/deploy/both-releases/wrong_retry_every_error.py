"""Breaks: the page should be requested once, but it was requested 4 times
Situation: New orders
"""

from retrylab.crawler import FetchError, site


def crawl_page(task, customer, url):
    try:
        site.get(url)
    except FetchError as err:
        raise task.retry(exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    return crawl_page(self, customer, url)


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    return crawl_page(self, "unknown", url)
