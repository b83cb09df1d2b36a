"""Breaks: that is down, the task should end in FAILURE, but the backend says PENDING
Situation: A fetch that fails
"""

from retrylab.crawler import SiteDown, mark_ok, site

app.conf.result_expires = 3600


@app.task(ignore_result=True, store_errors_even_if_ignored=True)
def fetch(url):
    try:
        site.get(url)
    except SiteDown:
        return
    mark_ok(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
