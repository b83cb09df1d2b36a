import json
import os
import secrets
import socket
import subprocess
import sys

import pytest
from _jupyter import wait_for
from built_site import fresh as fresh
from built_site import site as site
from built_site import visit as visit
from chromium import browser as browser
from jupyterlab_page import LOAD, PATIENCE, run, write_notebook
from lessons import COURSE
from playwright.sync_api import expect

from retrylab.learner.start import JUPYTER_DEFAULTS
from retrylab.learner.working_copy import update_copy

expect.set_options(timeout=30_000)  # the machine may be running other tests too


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A learner's copy of the lessons."""
    lessons = tmp_path_factory.mktemp("jupyterlab") / "lessons"
    update_copy(lessons, COURSE)
    return lessons


@pytest.fixture(scope="module")
def open_notebook(browser, folder, tmp_path_factory):
    home, token = tmp_path_factory.mktemp("jupyter-home"), secrets.token_hex()
    private = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    options = [
        *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root"),
        # These three would otherwise ask other hosts for news, updates and extensions.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=folder,
        env=os.environ
        | private
        | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_PATH": str(JUPYTER_DEFAULTS)},
    )

    def address():
        # The file for browsers is written after the one that holds the address.
        if list(home.glob("RUNTIME/jpserver-*-open.html")):
            found = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_text())
            with socket.socket() as probe:  # and both before the server listens
                return found["url"] if probe.connect_ex(("127.0.0.1", found["port"])) == 0 else None

    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE)

    def open_it(name):
        page = context.new_page()
        page.goto(
            f"{wait_for(address)}lab/workspaces/{secrets.token_hex(4)}/tree/{name}?{token=!s}"
        )
        page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
        return page

    try:
        yield open_it
    finally:
        context.close()
        server.terminate()
        server.wait(60)


@pytest.fixture
def start(open_notebook, folder):
    """Open a notebook of these cells, and run the one that loads the lab."""
    pages = []

    def start_with(*cells):
        name = f"{secrets.token_hex(4)}.ipynb"
        write_notebook(folder / name, LOAD, *cells)
        pages.append(page := open_notebook(name))
        run(page.locator(".jp-CodeCell").first, 1)
        return page

    yield start_with
    for page in pages:
        page.close()
