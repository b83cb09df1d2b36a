"""Breaks: but the backend says FAILURE TypeError
Situation: Old orders
"""

from retrylab.crawler import SiteDown, site


def crawl_page(task, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise task.retry(exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    return crawl_page(self, customer, url)


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, page):
    return crawl_page(self, "unknown", page)
