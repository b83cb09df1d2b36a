"""Breaks: with two pages under way
Situation: A slow site

Nobody waits, but every page goes through the same key. With two pages under way, the second
`fetch` overwrites the text before the first `measure` reads it.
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
