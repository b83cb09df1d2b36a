import pytest
from chromium import NoBrowser, launch
from needs import cannot_test
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # the machine may be running other tests too


# Not for the whole session: Playwright holds the thread's event loop, which kernels need.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            yield launch(playwright.chromium)
            return
        except NoBrowser as error:
            why = str(error)
    cannot_test(why)
