"""A Chromium for the tests: the machine's own, else Playwright's, else Debian's, unpacked."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from filelock import FileLock
from needs import cannot_test
from platformdirs import user_cache_path
from playwright.sync_api import Error, sync_playwright

NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
DEBIAN_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core", "fonts-liberation")


class NoBrowser(Exception):
    pass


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


def launch(chromium):
    """Start the first browser that works. Whatever needs no download is tried first."""
    cache = user_cache_path("retrylab")
    debian = cache / "chromium" / "launch"

    def download():
        _run(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium")

    def unpack():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "chromium.lock"):
            if not debian.exists():
                _unpack_debians(debian)
        return debian

    # Each gives a program, or None for Playwright's own.
    ways = [(name, lambda path=path: path) for name in NAMES if (path := shutil.which(name))]
    ways += [("Playwright's", lambda: None)]
    ways += [("Debian's", unpack)] if debian.exists() else []
    ways += [("Playwright's", download), ("Debian's", unpack)]

    failures = {}
    for name, program in ways:
        try:
            return chromium.launch(executable_path=program())
        except (Error, NoBrowser, OSError, subprocess.TimeoutExpired) as error:
            failures[name] = str(error).strip().partition("\n")[0]
    raise NoBrowser(
        "There is no browser. Install Chromium or Google Chrome, and put it on PATH."
        + "".join(f"\n  {name}: {why}" for name, why in failures.items())
    )


def _unpack_debians(launcher):
    """Fetch the browser and the libraries that this machine lacks. That needs no root."""
    if not shutil.which("apt-get"):
        raise NoBrowser("this machine has no apt-get")
    root = launcher.parent
    with tempfile.TemporaryDirectory() as work:
        for folder in ("lists", "archives"):
            Path(work, folder, "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "--yes", "-oDebug::NoLocking=1"]
        apt += [f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
        _run(*apt, "update")
        wanted = ["--download-only", "--reinstall", "--no-install-recommends", *DEBIAN_PACKAGES]
        _run(*apt, "install", *wanted, "chromium-common")
        for package in Path(work).glob("archives/*.deb"):
            _run("dpkg-deb", "--extract", package, root)

    libraries = [*root.glob("**/lib/*-linux-gnu*"), *root.glob("usr/lib/*/pulseaudio")]
    settings = {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "FONTCONFIG_FILE": str(root / "fonts.conf"),
    }
    (root / "fonts.conf").write_text(
        f"<fontconfig><dir>{escape(str(root))}/usr/share/fonts</dir>"
        '<include ignore_missing="yes">/etc/fonts/conf.d</include>'
        '<include ignore_missing="yes" prefix="relative">usr/share/fontconfig/conf.avail/'
        "60-latin.conf</include>"
        '<cachedir prefix="relative">font-cache</cachedir></fontconfig>'
    )
    exports = shlex.join(f"{name}={value}" for name, value in settings.items())
    program = shlex.quote(str(root / "usr/lib/chromium/chromium-headless-shell"))
    # The launcher comes last, so that it marks a complete copy.
    draft = root / "draft"
    draft.write_text(f'#!/bin/sh\nexport {exports}\nexec {program} "$@"\n')
    draft.chmod(0o755)
    draft.rename(launcher)


def _run(*command):
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    if done.returncode != 0:
        lines = done.stdout.strip().splitlines() or [f"status {done.returncode}"]
        raise NoBrowser(next((x for x in lines if x.startswith(("E:", "Error:"))), lines[-1]))
