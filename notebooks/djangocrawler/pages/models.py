from django.db import models
from django.db.models.functions import Now


class Page(models.Model):
    url = models.URLField()
    text = models.TextField(blank=True)  # empty until the page has been fetched
    failures = models.PositiveIntegerField(default=0)  # requests that found the site down
    created = models.DateTimeField(db_default=Now())
    resends = models.PositiveIntegerField(db_default=0)  # times that a sweeper sent its task again


class Link(models.Model):
    page = models.ForeignKey(Page, models.CASCADE, related_name="links")
    url = models.URLField()
