"""The worker sends `measure` when `fetch` has finished, so nobody waits. A chain's handle is
that of its last task.
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(page):
    return len(page)


def start(url):
    steps = fetch.s(url) | measure.s()
    result = steps.apply_async()
    return result.id
