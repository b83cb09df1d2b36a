"""Breaks: `crawl` is not a task yet
Situation: 1. The result
"""

from retrylab.crawler import site


def crawl(order, url, timeout=10):
    return site.get(url).links
