"""Breaks: but the backend says SUCCESS None
Situation: A page that is gone

A task that returns has succeeded, whatever it returns. The error is only in the worker's log.
"""

from celery import Celery
from retrylab.crawler import FetchError, site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    try:
        return len(site.get(url).text)
    except FetchError as err:
        print("could not fetch", url, err)
        return None
