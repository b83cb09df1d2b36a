"""Requests to the site."""

from celery import Task

from retrylab.crawler import Page, SiteDown, site

from .backoff import try_again_later


def download(task: Task, url: str) -> Page:
    try:
        return site.get(url)
    except SiteDown as err:
        try_again_later(task, err)
