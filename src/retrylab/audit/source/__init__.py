"""Finds, indexes and parses Python files. Knows nothing about Celery."""
