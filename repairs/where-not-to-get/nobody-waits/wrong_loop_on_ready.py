"""Breaks: held its process until a time limit ended it
Situation: A page that is fetched
"""

import time

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(url):
    page = fetch.delay(url)
    while not page.ready():
        time.sleep(0.1)
    return len(page.result)


def start(url):
    return measure.delay(url).id
