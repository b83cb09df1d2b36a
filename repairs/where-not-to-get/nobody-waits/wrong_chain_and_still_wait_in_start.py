"""Breaks: `start` should return at once
Situation: A page that is fetched
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(page):
    return len(page)


def start(url):
    result = (fetch.s(url) | measure.s()).delay()
    result.get(timeout=10, propagate=False)
    return result.id
