"""Finding, screening and parsing Python files. Knows nothing about Celery."""
