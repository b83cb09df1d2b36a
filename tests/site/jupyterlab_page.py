"""What the tests in a real JupyterLab share. Their fixtures are in conftest.py."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

PATIENCE = 90_000  # milliseconds, for a kernel to start on a loaded machine
LOAD = "%load_ext retrylab\nfrom retrylab import explore, predict, timeline"
# An output is drawn, and JupyterLab answers its new size, in frames of their own.
SETTLE = "async () => { for (let n = 0; n < 10; n++) await new Promise(requestAnimationFrame) }"


def write_notebook(path, *cells):
    """A string stands for a code cell."""
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=cells, metadata=kernel), path)


def choose_from_menu(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu").get_by_text(item, exact=True).click()


def run_all(page):
    choose_from_menu(page, "Run", "Run All Cells")


def run(cell, count):
    cell.locator(".cm-line").first.click()
    cell.page.keyboard.press("Shift+Enter")
    has_run(cell, count)


def has_run(cell, count):
    expect(cell.locator(".jp-InputPrompt")).to_have_text(f"[{count}]:", timeout=PATIENCE)
