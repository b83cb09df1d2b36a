"""Breaks: sent for a row that was rolled back
Situation: A batch that is rolled back
"""

from retrylab.crawler import mark_ok, site


@app.task
def crawl(url):
    site.get(url)
    mark_ok(url)
    return "done"


def insert(db, url):
    return db.execute("INSERT INTO pages (url) VALUES (?)", [url]).lastrowid


def submit(db, urls):
    with db:
        for url in urls:
            insert(db, url)
            crawl.delay(url)
