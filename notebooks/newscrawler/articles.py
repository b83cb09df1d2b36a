"""Turn an article into words for the search index."""

from celery import Task

from .client import download


def read_article(task: Task, url: str) -> list[str]:
    page = download(task, url)
    return page.text.lower().split()
