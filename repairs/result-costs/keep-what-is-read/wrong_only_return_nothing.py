"""Breaks: but it left a result
Situation: A fetch that succeeds

A task that returns nothing returns `None`, and Celery stores that like any other result.
"""

from retrylab.crawler import mark_ok, site

app.conf.update(result_expires=3600)


@app.task
def fetch(url):
    site.get(url)
    mark_ok(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
