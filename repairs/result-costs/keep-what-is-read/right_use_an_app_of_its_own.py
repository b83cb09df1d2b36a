from celery import Celery
from retrylab.crawler import mark_ok, site

crawler = Celery("crawler", broker="redis://localhost:6379/2", backend="redis://localhost:6379/3")
crawler.conf.result_expires = 3600


@crawler.task(ignore_result=True, store_errors_even_if_ignored=True)
def fetch(url):
    site.get(url)
    mark_ok(url)


@crawler.task
def page_size(url):
    return len(site.get(url).text)
