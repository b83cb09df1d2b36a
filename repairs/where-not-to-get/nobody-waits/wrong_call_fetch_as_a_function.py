"""Breaks: one task did both
Situation: A page that is fetched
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
