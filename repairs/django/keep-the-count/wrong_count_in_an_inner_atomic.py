"""Breaks: the site was down once, so `failures` should go from 0 to 1, but it is 0
Situation: Down once

An inner `atomic` block is only a savepoint. `Retry` rolls back the outer block, and the count
with it.
"""

import setup_django  # noqa: F401
from celery import shared_task, uuid
from django.db import transaction
from django.db.models import F
from djangocrawler.pages.models import Page
from retrylab.crawler import SiteDown, site


@shared_task(bind=True, max_retries=2)
def crawl(self, page_id):
    with transaction.atomic():
        page = Page.objects.get(pk=page_id)
        try:
            fetched = site.get(page.url)
        except SiteDown as err:
            with transaction.atomic():
                Page.objects.filter(pk=page_id).update(failures=F("failures") + 1)
            raise self.retry(exc=err, countdown=60)
        page.text = fetched.text
        page.save(update_fields=["text"])
        for link in fetched.links:
            page.links.create(url=link)


def submit(url):
    page = Page.objects.create(url=url)
    task_id = uuid()
    crawl.apply_async_on_commit([page.pk], task_id=task_id)
    return task_id
