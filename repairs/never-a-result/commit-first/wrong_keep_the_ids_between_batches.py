"""Breaks: for example.com/a, the page should be requested once, but it was requested twice
Situation: Three batches, the last with a URL from the first
"""

from retrylab.course.never_a_result import url_of
from retrylab.crawler import mark_ok, site


@app.task
def crawl(page_id):
    url = url_of(page_id)
    if url is None:
        return "no such page"
    site.get(url)
    mark_ok(url)
    return "done"


page_ids = []


def submit(db, urls):
    with db:
        for url in urls:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
            page_ids.append(row.lastrowid)
    for page_id in page_ids:
        crawl.delay(page_id)
