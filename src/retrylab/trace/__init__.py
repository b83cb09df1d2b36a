"""The record of what happened: plain data, with no Celery and no Jupyter in it."""
