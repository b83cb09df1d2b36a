"""Breaks: a task called `get()`
Situation: A page that is fetched

The option silences Celery's check, and the task still waits. It holds the only process, so
`fetch` cannot start.
"""

from retrylab.crawler import site


@app.task
def fetch(url):
    return site.get(url).text


@app.task
def measure(url):
    return len(fetch.delay(url).get(timeout=1, disable_sync_subtasks=False))


def start(url):
    return measure.delay(url).id
