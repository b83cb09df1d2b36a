"""Results are ignored by default, errors are still stored, and `page_size` opts back in."""

from datetime import timedelta

from retrylab.crawler import mark_ok, site

app.conf.task_ignore_result = True
app.conf.task_store_errors_even_if_ignored = True
app.conf.result_expires = timedelta(minutes=10)


@app.task
def fetch(url):
    page = site.get(url)
    mark_ok(url)
    return page.text


@app.task(ignore_result=False)
def page_size(url):
    return len(site.get(url).text)
