"""The row and the sentence of each of the recorder's events. Importing this registers them."""

from retrylab.draw.events import messages, redis, results, tasks, workers

__all__ = ["messages", "redis", "results", "tasks", "workers"]
