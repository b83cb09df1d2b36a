"""Breaks: fixture 'worker' not found
Situation: The correct task
"""


def test_it(worker): ...
