"""Breaks: should end in FAILURE, but the backend says PENDING
Situation: A fetch that fails

`ignore_result` drops failures too, unless `store_errors_even_if_ignored` is set.
"""

from retrylab.crawler import mark_ok, site

app.conf.result_expires = 3600


@app.task(ignore_result=True)
def fetch(url):
    page = site.get(url)
    mark_ok(url)
    return page.text


@app.task
def page_size(url):
    return len(site.get(url).text)
