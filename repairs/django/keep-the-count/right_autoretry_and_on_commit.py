"""Celery retries, a helper has the transaction, and the send is as before Celery 5.4."""

import setup_django  # noqa: F401
from celery import shared_task
from django.db import transaction
from djangocrawler.pages.models import Link, Page
from retrylab.crawler import SiteDown, site


@transaction.atomic
def save(page, fetched):
    Link.objects.bulk_create(Link(page=page, url=link) for link in fetched.links)
    Page.objects.filter(pk=page.pk).update(text=fetched.text)


@shared_task(autoretry_for=[SiteDown], max_retries=2, retry_backoff=30)
def crawl(page_id):
    page = Page.objects.get(pk=page_id)
    try:
        save(page, site.get(page.url))
    except SiteDown:
        page.failures += 1
        page.save()
        raise
    return "done"


def submit(url):
    page = Page.objects.create(url=url)
    call = crawl.s(page.pk)
    handle = call.freeze()
    transaction.on_commit(call.delay)
    return handle.id
