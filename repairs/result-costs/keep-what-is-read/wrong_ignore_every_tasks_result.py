"""Breaks: should end in SUCCESS 33, but the backend says PENDING
Situation: The dashboard asks for a size

`task_ignore_result` applies to every task, so the dashboard never gets a size.
"""

from retrylab.crawler import mark_ok, site

app.conf.result_expires = 3600
app.conf.task_ignore_result = True
app.conf.task_store_errors_even_if_ignored = True


@app.task
def fetch(url):
    page = site.get(url)
    mark_ok(url)
    return page.text


@app.task
def page_size(url):
    return len(site.get(url).text)
