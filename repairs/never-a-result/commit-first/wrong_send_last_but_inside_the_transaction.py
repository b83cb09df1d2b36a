"""Breaks: looked for its row and found none
Situation: Three batches, the last with a URL from the first

The second loop is still inside the `with` block, so the tasks are sent before the commit.
"""

from retrylab.course.never_a_result import url_of
from retrylab.crawler import mark_ok, site


@app.task
def crawl(page_id):
    url = url_of(page_id)
    if url is None:
        raise LookupError(f"no page has the id {page_id}")
    site.get(url)
    mark_ok(url)
    return "done"


def submit(db, urls):
    page_ids = []
    with db:
        for url in urls:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
            page_ids.append(row.lastrowid)
        for page_id in page_ids:
            crawl.delay(page_id)
