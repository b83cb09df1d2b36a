"""Hooks into Celery that record what it does. docs/architecture.md says what they change."""
