"""Breaks: from the first: the committed rows should be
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


def submit(db, urls):
    if len(set(urls)) < len(urls):
        raise ValueError("the same URL twice")
    page_ids = []
    for url in urls:
        with db:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
            page_ids.append(row.lastrowid)
    for page_id in page_ids:
        crawl.delay(page_id)
