"""Breaks: no task asked the site
Situation: A slow site
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(text):
    return len(text)


def start(url):
    return measure.delay(fetch(url)).id
