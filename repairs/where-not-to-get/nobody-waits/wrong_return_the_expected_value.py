"""Breaks: no task asked the site
Situation: A slow site
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(url):
    return 37


def start(url):
    return measure.delay(url).id
