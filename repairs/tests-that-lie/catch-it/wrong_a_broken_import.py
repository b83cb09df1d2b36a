"""Breaks: No module named 'taks'
Situation: Accepts the correct task
"""

import taks


def test_it():
    assert taks.crawl
