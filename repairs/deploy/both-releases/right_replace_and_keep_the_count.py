"""The old task becomes the new one, under the same id and with its count of retries. Below,
the site stays down, so two old orders use the retries that they have left, and then rightly fail.
"""

from retrylab.crawler import SiteDown, site


@app.task(bind=True, name="crawler.crawl", max_retries=3, acks_late=True)
def crawl(self, customer, url):
    try:
        site.get(url)
    except SiteDown as err:
        raise self.retry(exc=err, countdown=60)
    return f"{url} for {customer}"


@app.task(bind=True, name="crawler.fetch", max_retries=3, acks_late=True)
def fetch(self, url):
    return self.replace(crawl.s("unknown", url).set(retries=self.request.retries))
