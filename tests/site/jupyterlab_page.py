"""What the tests in a real JupyterLab share. Their fixtures are in conftest.py."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

PATIENCE = 90_000  # milliseconds, for a kernel to start on a loaded machine


def write_notebook(path, *cells):
    """A string stands for a code cell."""
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=cells, metadata=kernel), path)


def run_all(page):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
