from celery import Celery
from retrylab.crawler import site

crawler = Celery("crawler", broker="redis://localhost:6379/2", backend="redis://localhost:6379/3")


@crawler.task
def fetch(url):
    number = redis_client.incr("pages")
    redis_client.set(f"page:{number}", site.get(url, timeout=10).text)
    return number


@crawler.task
def measure(number):
    return len(redis_client.get(f"page:{number}"))


def start(url):
    return (fetch.s(url) | measure.s()).delay().id
