"""Hooks into Celery that record what it does. They change only its Redis addresses."""
