"""Breaks: fixture 'worker' not found
Situation: Accepts the correct task
"""


def test_it(worker): ...
