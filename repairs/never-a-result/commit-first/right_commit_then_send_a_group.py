from celery import group
from retrylab.crawler import mark_ok, site


@app.task
def crawl(url):
    site.get(url)
    mark_ok(url)


def submit(db, urls):
    try:
        db.executemany("INSERT INTO pages (url) VALUES (?)", [[url] for url in urls])
    except Exception:
        db.rollback()
        raise
    db.commit()
    group(crawl.s(url) for url in urls).delay()
