"""Breaks: its outcome was not stored
Situation: A page that is fetched

The task is now correct, but the app has only a broker. With no result backend, there is
nowhere to store the outcome.
"""

from celery import Celery
from retrylab.crawler import site

app = Celery("crawler", broker="redis://localhost:6379/0")


@app.task
def page_size(url):
    page = site.get(url)
    return len(page.text)
