"""Making a signature sends nothing. The tasks are sent after the block has committed, and an
error skips them.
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
    tasks = []
    with db:
        for url in urls:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
            tasks.append(crawl.s(row.lastrowid))
    for task in tasks:
        task.delay()
