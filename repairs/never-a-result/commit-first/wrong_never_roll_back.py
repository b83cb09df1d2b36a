"""Breaks: but they are [example.com/a, example.com/b,
Situation: A good batch after a bad one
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
    page_ids = [db.execute("INSERT INTO pages (url) VALUES (?)", [url]).lastrowid for url in urls]
    db.commit()
    for page_id in page_ids:
        crawl.delay(page_id)
