"""Breaks: should mark its URL ok, but one that failed did
Situation: A fetch that fails
"""

from retrylab.crawler import mark_ok, site

app.conf.result_expires = 3600


@app.task(ignore_result=True, store_errors_even_if_ignored=True)
def fetch(url):
    mark_ok(url)
    site.get(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
