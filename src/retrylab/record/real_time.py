"""The real `monotonic` and `sleep`, whatever a test has frozen or patched."""

import time


class RealTime:
    # In a class, because freezegun replaces these wherever a module holds them.
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)
