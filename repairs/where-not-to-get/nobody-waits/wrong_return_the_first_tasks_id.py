"""Breaks: SUCCESS 'The page at
Situation: A page that is fetched

The chain is right, but `result.parent` is the handle of `fetch`. The client gets the page's
text, and not its length.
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
    return result.parent.id
