"""Breaks: for a site that is down, the id's result should be FAILURE, but it is SUCCESS 0
Situation: A page that cannot be fetched
"""

from retrylab.crawler import SiteDown, site


@app.task
def fetch(url):
    try:
        return site.get(url).text
    except SiteDown:
        return ""


@app.task
def measure(text):
    return len(text)


def start(url):
    steps = fetch.s(url) | measure.s()
    return steps.delay().id
