"""Breaks: but the backend says FAILURE ValueError: could not fetch
Situation: A page that is gone

The task fails, but with another exception. A caller that catches `NotFound` around `get()`
will miss it.
"""

from celery import Celery
from retrylab.crawler import FetchError, site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    try:
        return len(site.get(url).text)
    except FetchError as err:
        raise ValueError(f"could not fetch {url}") from err
