"""Breaks: `rpc://` gives it only to the process that sent the task
Situation: A page that is fetched
"""

from retrylab.crawler import site

app.conf.result_backend = "rpc://"


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(text):
    return len(text)


def start(url):
    steps = fetch.s(url) | measure.s()
    return steps.delay().id
