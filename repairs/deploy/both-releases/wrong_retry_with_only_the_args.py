"""Breaks: but the backend says FAILURE Reject
Situation: Old orders

The retry of an order that was sent by keyword has no arguments.
"""

from retrylab.crawler import SiteDown, site


def crawl_page(task, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise task.retry(args=task.request.args, kwargs={}, exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    return crawl_page(self, customer, url)


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    return crawl_page(self, "unknown", url)
