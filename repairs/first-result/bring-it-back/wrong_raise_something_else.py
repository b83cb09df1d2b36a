"""Breaks: but the backend says FAILURE ValueError: error
Situation: A page that is gone
"""

from celery import Celery
from retrylab.crawler import FetchError, site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    try:
        return len(site.get(url).text)
    except FetchError as err:
        raise ValueError("error") from err
