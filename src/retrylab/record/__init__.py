"""Watches Celery and writes events to a sink. It changes no behaviour, and can be undone."""
