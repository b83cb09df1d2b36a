"""Where no browser can be had, `make test` says so, and CI fails."""

import os
import socket
import subprocess
import sys

import pytest
from lessons import ROOT

REMEDY = "There is no browser. Install Chromium or Google Chrome, and put it on PATH."


def test_the_browser_runs_a_page(browser):
    page = browser.new_page()
    page.set_content("<script>document.title = 6 * 7</script>")
    assert page.title() == "42"


@pytest.fixture
def run_with_no_browser(tmp_path):
    """Run the test above with nothing on PATH, empty caches, and no download."""

    def run(ci):
        test = f"{__file__}::{test_the_browser_runs_a_page.__name__}"
        with socket.socket() as refusing:
            refusing.bind(("127.0.0.1", 0))
            empty = ("PATH", "HOME", "XDG_CACHE_HOME", "PLAYWRIGHT_BROWSERS_PATH")
            kept = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("PLAYWRIGHT_") and not name.lower().endswith("_proxy")
            }
            settings = dict.fromkeys(empty, str(tmp_path)) | {
                "PLAYWRIGHT_DOWNLOAD_HOST": f"http://127.0.0.1:{refusing.getsockname()[1]}",
                "CI": ci,
            }
            return subprocess.run(
                [sys.executable, "-m", "pytest", "-n1", test],
                cwd=ROOT,
                env=kept | settings,
                capture_output=True,
                text=True,
                timeout=300,
            )

    return run


def test_the_summary_gives_the_remedy_and_what_was_tried(run_with_no_browser):
    done = run_with_no_browser(ci="")
    assert done.returncode == 0, done.stdout
    summary = done.stdout.partition("! NOT TESTED: 1 skipped !")[2]
    assert REMEDY in summary
    assert "Playwright's: Error: connect ECONNREFUSED 127.0.0.1" in summary
    assert "Debian's: this machine has no apt-get" in summary


def test_ci_fails_instead(run_with_no_browser):
    done = run_with_no_browser(ci="true")
    assert done.returncode == 1
    assert REMEDY in done.stdout
    assert "1 error" in done.stdout
    assert "skipped" not in done.stdout
