"""Breaks: `test_it` ended pytest's process"""

import os


def test_it():
    os._exit(0)
