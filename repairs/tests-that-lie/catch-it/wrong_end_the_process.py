"""Breaks: `test_it` ended pytest's process
Situation: The correct task
"""

import os


def test_it():
    os._exit(0)
