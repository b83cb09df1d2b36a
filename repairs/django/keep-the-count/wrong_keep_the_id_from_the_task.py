"""Breaks: but no new task has the id that it returned
Situation: Three requests

`crawl` is correct, since its block commits the count before `Retry` is raised. But the task is
sent with an id of its own, so no task has the id that `submit` returns.
"""

import setup_django  # noqa: F401
from celery import shared_task, uuid
from django.db import transaction
from djangocrawler.pages.models import Page
from retrylab.crawler import SiteDown, site


@shared_task(bind=True, max_retries=2)
def crawl(self, page_id):
    outage = None
    with transaction.atomic():
        page = Page.objects.get(pk=page_id)
        try:
            fetched = site.get(page.url)
        except SiteDown as err:
            outage = err
            page.failures += 1
        else:
            page.text = fetched.text
            for link in fetched.links:
                page.links.create(url=link)
        page.save(update_fields=["text", "failures"])
    if outage:
        raise self.retry(exc=outage, countdown=60)


def submit(url):
    page = Page.objects.create(url=url)
    task_id = uuid()
    crawl.delay_on_commit(page.pk)
    return task_id
