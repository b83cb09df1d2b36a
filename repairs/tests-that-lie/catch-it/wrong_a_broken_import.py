"""Breaks: No module named 'taks'
Situation: The correct task
"""

import taks


def test_it():
    assert taks.crawl
