"""Breaks: fixture 'worker' not found"""


def test_it(worker): ...
