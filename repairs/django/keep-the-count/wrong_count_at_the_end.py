"""Breaks: for an outage and then a link that cannot be saved, the site was down once
Situation: Outages, and writes that the database refuses

The count is saved with the links, so it is rolled back with them.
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
        if self.request.retries == self.max_retries:
            Page.objects.filter(pk=page_id).update(failures=F("failures") + 3)
        raise self.retry(exc=err, countdown=60)
    with transaction.atomic():
        page.text = fetched.text
        page.failures += self.request.retries
        page.save(update_fields=["text", "failures"])
        for link in fetched.links:
            page.links.create(url=link)


def submit(url):
    page = Page.objects.create(url=url)
    task_id = uuid()
    crawl.apply_async_on_commit([page.pk], task_id=task_id)
    return task_id
