"""Breaks: No module named 'taks'"""

import taks


def test_it():
    assert taks.crawl
