"""Breaks: should end in SUCCESS 37, but the backend says SUCCESS 33
Situation: A longer page
"""

from celery import Celery
from retrylab.crawler import site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    return site.get(url) and 33
