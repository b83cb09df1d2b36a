"""Breaks: SUCCESS None, not SUCCESS 33
Situation: A page
"""

from celery import Celery
from retrylab.crawler import site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    print(len(site.get(url).text))
