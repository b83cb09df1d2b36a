"""The backend may share the broker's database. The handler prints the error and raises it again,
so the task still fails.
"""

from celery import Celery
from retrylab.crawler import FetchError, site

app = Celery("crawler", broker="redis://localhost:6379/0")
app.conf.result_backend = "redis://localhost:6379/0"


@app.task
def page_size(url):
    try:
        size = len(site.get(url).text)
    except FetchError as err:
        print("could not fetch", url, err)
        raise
    return size
