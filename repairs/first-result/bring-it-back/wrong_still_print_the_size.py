"""Breaks: should end in SUCCESS 33, but the backend says SUCCESS None
Situation: A page that is fetched
"""

from celery import Celery
from retrylab.crawler import site

app = Celery("crawler", broker="redis://localhost:6379/0", backend="redis://localhost:6379/1")


@app.task
def page_size(url):
    print(len(site.get(url).text))
