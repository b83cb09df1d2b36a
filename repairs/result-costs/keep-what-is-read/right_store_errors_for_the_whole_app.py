"""Only `fetch` ignores its result. The app's setting keeps its failures, and whatever is stored
expires after an hour.
"""

from retrylab.crawler import mark_ok, site

app.conf.result_expires = 3600
app.conf.task_store_errors_even_if_ignored = True


@app.task(ignore_result=True)
def fetch(url):
    page = site.get(url)
    mark_ok(url)
    return page.text


@app.task
def page_size(url):
    return len(site.get(url).text)
