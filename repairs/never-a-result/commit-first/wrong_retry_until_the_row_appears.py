"""Breaks: looked for its row and found none
Situation: Two pages, and a slow commit
"""

from retrylab.course.never_a_result import url_of
from retrylab.crawler import mark_ok, site


@app.task(bind=True)
def crawl(self, page_id):
    url = url_of(page_id)
    if url is None:
        self.retry(countdown=0.1, max_retries=1)
    site.get(url)
    mark_ok(url)
    return "done"


def insert(db, url):
    return db.execute("INSERT INTO pages (url) VALUES (?)", [url]).lastrowid


def submit(db, urls):
    with db:
        for url in urls:
            crawl.delay(insert(db, url))
