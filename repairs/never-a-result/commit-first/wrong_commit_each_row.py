"""Breaks: the committed rows should be [], but they are [example.com/a, example.com/b]
Situation: A batch that is rolled back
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
    for url in urls:
        with db:
            page_id = insert(db, url)
        crawl.delay(page_id)
