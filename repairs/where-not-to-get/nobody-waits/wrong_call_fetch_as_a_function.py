"""Breaks: one task did both
Situation: A page that is fetched

Nothing waits, but `fetch(url)` is a plain function call. Both steps now run in one task, on
one machine.
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(url):
    return len(fetch(url))


def start(url):
    return measure.delay(url).id
