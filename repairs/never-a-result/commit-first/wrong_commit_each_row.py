"""Breaks: the committed rows should be [], but they are [example.com/a, example.com/b]
Situation: A batch that is rolled back

Each task finds its row, but each row is a transaction of its own. A batch that fails halfway
is half committed.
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
    for url in urls:
        with db:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
        crawl.delay(row.lastrowid)
