"""Breaks: with two pages under way
Situation: A slow site
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    redis_client.set("text", site.get(url).text)


@app.task
def measure():
    return len(redis_client.get("text"))


def start(url):
    steps = fetch.s(url) | measure.si()
    return steps.delay().id
