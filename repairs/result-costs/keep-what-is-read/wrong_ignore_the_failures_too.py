"""Breaks: should end in FAILURE, but the backend says PENDING
Situation: A fetch that fails
"""

from retrylab.crawler import mark_ok, site

app.conf.update(result_expires=3600)


@app.task(ignore_result=True)
def fetch(url):
    site.get(url)
    mark_ok(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
