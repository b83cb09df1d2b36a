"""Called as a function, `crawl` cannot retry, as the timeline points out. That does no harm here:
it lets `SiteDown` out, and `fetch` retries for itself. The app acknowledges late for both, so the
order also survives the kill.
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
