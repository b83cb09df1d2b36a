"""Breaks: should be sent after the commit, but was sent before it
Situation: Three requests

The request's transaction is still open when the inner block ends.
"""

import setup_django  # noqa: F401
from celery import shared_task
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
    with transaction.atomic():
        page = Page.objects.create(url=url)
    return crawl.delay(page.pk).id
