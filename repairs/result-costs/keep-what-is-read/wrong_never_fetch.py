"""Breaks: the page should be fetched, but it was never requested
Situation: A fetch that succeeds
"""

from retrylab.crawler import mark_ok, site

app.conf.update(result_expires=3600)


@app.task(ignore_result=True, store_errors_even_if_ignored=True)
def fetch(url):
    mark_ok(url)


@app.task
def page_size(url):
    return len(site.get(url).text)
