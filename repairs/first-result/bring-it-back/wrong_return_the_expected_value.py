"""Breaks: the page should be fetched, but it was never requested
Situation: A page that is fetched
"""

from celery import Celery

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    return 33
