"""Breaks: at example.com/a, the task should make 3 attempts through the queue
Situation: One request that submits four pages, during an outage

A retry inherits the expiry of the message that `submit` sent.
"""

import setup_django  # noqa: F401
from celery import shared_task, uuid
from django.db import transaction
from django.db.models import F
from djangocrawler.pages.models import Page
from retrylab.crawler import SiteDown, site


@shared_task(bind=True, max_retries=2)
def crawl(self, page_id):
    page = Page.objects.get(pk=page_id)
    try:
        fetched = site.get(page.url)
    except SiteDown as err:
        Page.objects.filter(pk=page_id).update(failures=F("failures") + 1)
        raise self.retry(exc=err, countdown=60)
    with transaction.atomic():
        page.text = fetched.text
        page.save(update_fields=["text"])
        for link in fetched.links:
            page.links.create(url=link)


def submit(url):
    page = Page.objects.create(url=url)
    task_id = uuid()
    crawl.apply_async_on_commit([page.pk], task_id=task_id, expires=30)
    return task_id
