"""Breaks: but they are [example.com/a, example.com/b,
Situation: A good batch after a bad one

It commits before it sends, but nothing rolls a failed batch back. The next batch's commit
saves those rows too.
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
    for url in urls:
        row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
        page_ids.append(row.lastrowid)
    db.commit()
    for page_id in page_ids:
        crawl.delay(page_id)
