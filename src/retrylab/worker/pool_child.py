"""Celery imports this in each pool process. A spawned one (macOS) has yet to load the cell."""

from retrylab.worker.boot import load

load()
