"""The count is written outside the transaction, so `Retry` does not roll it back. The id is
chosen first, and the task is sent with it after the commit.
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
    transaction.on_commit(lambda: crawl.apply_async([page.pk], task_id=task_id))
    return task_id
