"""Called as a function, `crawl` lets `SiteDown` out, and `fetch` then retries for itself. The
app acknowledges late for both.
"""

from retrylab.crawler import SiteDown, site

app.conf.task_acks_late = True
RETRIES = {"autoretry_for": (SiteDown,), "default_retry_delay": 60}


@app.task(name="crawler.crawl", **RETRIES)
def crawl(customer, url):
    site.get(url)
    return f"{url} for {customer}"


@app.task(name="crawler.fetch", **RETRIES)
def fetch(url):
    return crawl("unknown", url)
