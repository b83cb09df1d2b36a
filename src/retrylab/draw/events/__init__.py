"""The row and the sentence of each of the recorder's events. Importing this registers them."""

from retrylab.draw.events import database, messages, outages, redis, results, tasks, workers

__all__ = ["database", "messages", "outages", "redis", "results", "tasks", "workers"]
