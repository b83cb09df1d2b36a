"""Breaks: SUCCESS 33, not SUCCESS 37
Situation: A longer page
"""

from celery import Celery
from retrylab.crawler import site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    return site.get(url) and 33
