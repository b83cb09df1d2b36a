"""Breaks: looked for its row and found none
Situation: Two pages, and a slow commit
"""

from retrylab.course.never_a_result import url_of
from retrylab.crawler import mark_ok, site


@app.task(bind=True)
def crawl(self, page_id):
    url = url_of(page_id)
    if url is None:
        return "no such page"
    site.get(url)
    mark_ok(url)
    return "done"


def insert(db, url):
    return db.execute("INSERT INTO pages (url) VALUES (?)", [url]).lastrowid


def submit(db, urls):
    with db:
        for url in urls:
            crawl.apply_async([insert(db, url)], countdown=0.2)
