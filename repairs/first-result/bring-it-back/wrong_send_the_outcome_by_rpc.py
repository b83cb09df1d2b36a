"""Breaks: rpc:// sends the outcome to one caller
Situation: A page that is fetched
"""

from celery import Celery
from retrylab.crawler import site

app = Celery(
    "crawler",
    broker="redis://localhost:6379/0",
    backend="rpc://",
)


@app.task
def page_size(url):
    page = site.get(url)
    return len(page.text)
