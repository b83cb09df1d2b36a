"""Celery imports this in each pool process. A spawned one (macOS) has yet to load the app."""

from retrylab.worker.importing import kept_for_good

with kept_for_good():
    from retrylab.worker.boot import load_in_pool_process

load_in_pool_process()
