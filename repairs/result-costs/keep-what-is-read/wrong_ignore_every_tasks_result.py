"""Breaks: should end in SUCCESS 33, but the backend says PENDING
Situation: The dashboard asks for a size
"""

from retrylab.crawler import mark_ok, site

app.conf.update(result_expires=3600, task_ignore_result=True)


@app.task(ignore_result=True, store_errors_even_if_ignored=True)
def fetch(url):
    site.get(url)
    mark_ok(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
