"""Breaks: slow commit: every task should find its row, but at least one looked for its row
Situation: Two pages, and a slow commit
"""

from retrylab.course.never_a_result import url_of
from retrylab.crawler import mark_ok, site


@app.task
def crawl(page_id):
    url = url_of(page_id)
    if url is None:
        return None
    site.get(url)
    mark_ok(url)
    return "done"


def submit(db, urls):
    if len(set(urls)) < len(urls):
        raise ValueError("the same URL twice")
    page_ids = []
    with db:
        for url in urls:
            row = db.execute("INSERT INTO pages (url) VALUES (?)", [url])
            page_ids.append(row.lastrowid)
            crawl.delay(row.lastrowid)
    for page_id in page_ids:
        crawl.delay(page_id)
