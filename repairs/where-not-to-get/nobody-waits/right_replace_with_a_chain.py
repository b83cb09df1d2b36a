"""`replace` ends `plan` and sends the chain in its place. The chain's last task takes over the
id, so nobody waits.
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(page):
    return len(page)


def start(url):
    return plan.delay(url).id


@app.task(bind=True)
def plan(self, url):
    return self.replace(fetch.s(url) | measure.s())
