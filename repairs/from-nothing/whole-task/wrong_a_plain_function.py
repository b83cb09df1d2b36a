"""Breaks: `crawl` is not a task yet: put `@app.task` above it
Situation: 1. The result
"""

from retrylab.crawler import site


def crawl(order, url, timeout=10):
    return site.get(url).links
