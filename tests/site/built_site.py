"""The site, built once, and what the tests that read it share."""

import functools
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from bs4 import BeautifulSoup
from filelock import FileLock
from lessons import ALL_NOTEBOOKS, NOTEBOOKS, ROOT
from playwright.sync_api import Page

from retrylab.team.cells import output_text

LESSONS = {f"notebooks/{notebook.path.stem}": notebook for notebook in NOTEBOOKS}
NOTEBOOK_PAGES = {f"notebooks/{notebook.path.stem}": notebook for notebook in ALL_NOTEBOOKS}
LAPTOP = {"width": 1280, "height": 800}
HEAVIEST_PAGE = 1_500_000
PHONE = {"width": 390, "height": 844}


@dataclass(frozen=True)
class Site:
    folder: Path
    url: str

    def address(self, name, served=True):
        return f"{self.url if served else self.folder.as_uri()}/{name}.html"

    def article(self, name):
        return parsed(self.folder / f"{name}.html").article


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(), "html.parser")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    output = (base if worker_id == "master" else base.parent) / "book"  # one for all processes
    command = [Path(sys.executable).with_name("jupyter-book"), "build", ROOT, "-W", "--keep-going"]
    with FileLock(f"{output}.lock"):
        if not (output / "complete").exists():
            command += ["--all", "--path-output", output]
            build = subprocess.run(command, capture_output=True, text=True)
            assert build.returncode == 0, build.stderr
            (output / "complete").touch()
    handler = functools.partial(QuietHandler, directory=output)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Site(output / "_build/html", f"http://127.0.0.1:{server.server_port}/_build/html")
        server.shutdown()


@dataclass
class Visit:
    page: Page
    requests: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@pytest.fixture(scope="module")
def visit(browser):
    @functools.cache  # a new tab for each page would take longer than the checks do
    def tab(**options):
        seen = Visit(browser.new_page(reduced_motion="reduce", **options))
        page = seen.page
        page.on("request", lambda request: seen.requests.append(request.url))
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and seen.errors.append(line.text))
        return seen

    def open_page(address, viewport=LAPTOP, **options):
        seen = tab(**options)
        seen.page.evaluate("try { localStorage.clear() } catch {}")  # the last visit's progress
        seen.page.set_viewport_size(viewport)
        seen.requests.clear()
        seen.errors.clear()
        seen.page.goto(address)
        return seen

    return open_page


@pytest.fixture
def fresh(browser):
    """Open a tab in a browser that has stored nothing. `page.context` opens more beside it."""
    contexts = []

    def open_tab(address, viewport=LAPTOP, **options):
        contexts.append(browser.new_context(viewport=viewport, reduced_motion="reduce", **options))
        page = contexts[-1].new_page()
        page.goto(address)
        return page

    yield open_tab
    for context in contexts:
        context.close()


def weight(site, seen):
    """Add up the sizes of the files that a visit to the served site asked for."""
    files = {urlsplit(url.removeprefix(f"{site.url}/")).path for url in seen.requests}
    return sum((site.folder / file).stat().st_size for file in files)


def words(text):
    return " ".join(re.findall(r"\w+", text))


def stored(notebook, index):
    return output_text(notebook.cells[index].outputs)
