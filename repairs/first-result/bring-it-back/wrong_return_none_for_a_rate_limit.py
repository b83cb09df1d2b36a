"""Breaks: for a rate limit, the task should end in FAILURE RateLimited
Situation: Other errors
"""

from celery import Celery
from retrylab.crawler import RateLimited, site

app = Celery(
    "crawler",
    broker="redis://localhost:6379/0",
    backend="redis://localhost:6379/1",
)


@app.task
def page_size(url):
    try:
        page = site.get(url)
    except RateLimited:
        return None
    return len(page.text)
