"""Breaks: but the backend says SUCCESS 'None for https://example.com/a'
Situation: Old orders
"""

from retrylab.crawler import SiteDown, site


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def crawl(self, customer="unknown", url=None):
    try:
        site.get(str(url))
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60)
    return f"{url} for {customer}"
