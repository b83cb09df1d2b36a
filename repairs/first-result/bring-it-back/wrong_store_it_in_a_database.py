"""Breaks: another kind of result backend
Situation: A page that is fetched
"""

from celery import Celery
from retrylab.crawler import site

app = Celery(
    "crawler",
    broker="redis://localhost:6379/0",
    backend="db+sqlite://",
)


@app.task
def page_size(url):
    page = site.get(url)
    return len(page.text)
