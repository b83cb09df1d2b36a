"""`make` with Celery 5.2, which runs only on Python 3.11, on real Pythons either side of 3.12."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

import pytest
import rattler
from filelock import FileLock
from lessons import ROOT, copy_of_lessons
from needs import cannot_test
from packaging.utils import canonicalize_name
from pin import TARGETS, pins_for
from platformdirs import user_cache_path

from retrylab.learner.shipped import SHIPPED_FILES, SHIPPED_FOLDERS

VENV = ".venvs/celery-5.2.7"


def find_python(version):
    """This Python if it is that version, and otherwise conda-forge's, fetched once."""
    if sys.version.startswith(f"{version}."):
        return Path(sys.executable).resolve()
    prefix = user_cache_path("retrylab", ensure_exists=True) / f"python-{version}"

    async def install():
        machine = rattler.VirtualPackage.detect()
        wanted = [f"python {version}.*"]
        packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
        await rattler.install(packages, prefix, show_progress=False)

    with FileLock(f"{prefix}.lock"), ThreadPoolExecutor(1) as thread:
        if not (prefix / "complete").exists():
            # In a thread, because earlier tests may have left an event loop in this one.
            if error := thread.submit(asyncio.run, install()).exception():
                cannot_test(f"Fetching Python {version} failed ({error}). Try again when online.")
            (prefix / "complete").touch()
    return prefix / "bin/python3"


@pytest.fixture(scope="module")
def python311():
    return find_python("3.11")


@pytest.fixture(scope="module")
def python312():
    return find_python("3.12")


@pytest.fixture
def programs(tmp_path, python312):
    """All of PATH, on a machine whose python3 is 3.12."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "python3").symlink_to(python312)
    for name in ("make", "cp", "mv", "touch", "redis-server"):
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    return folder


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    folder.mkdir()
    for name in ("Makefile", *SHIPPED_FILES):
        shutil.copy(ROOT / name, folder)
    copy_of_lessons(folder / "notebooks")
    for name in {*SHIPPED_FOLDERS, "src", "tools"} - {"notebooks"}:
        (folder / name).symlink_to(ROOT / name)
    return folder


@pytest.fixture
def make(clone, programs):
    # The make that runs these tests passes its own variables down.
    outer = ("MAKEFLAGS", "MAKELEVEL", "CELERY", "NEWEST", "PYTHON", "VENV")
    kept = {name: value for name, value in os.environ.items() if name not in outer}

    def run(*arguments):
        return subprocess.run(
            ["make", *arguments],
            cwd=clone,
            env=kept | {"PATH": str(programs)},
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


def left_by_a_failed_start(venv, python):
    """An environment that make takes to be complete."""
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    for name in ("bin/uv", ".installed-course"):
        (venv / name).touch()


def installed(venv):
    found = distributions(path=[str(path) for path in venv.glob("lib/*/site-packages")])
    return {canonicalize_name(package.name): package.version for package in found}


def assert_refused(done, message):
    assert done.returncode != 0
    assert message in done.stderr
    assert "pip" not in done.stdout


@pytest.mark.parametrize("celery", ["5.2.7", "5.2.*"])
@pytest.mark.parametrize("target", ["learn", "learn-docker", "test"])
def test_with_no_python_311_nothing_is_made(make, clone, target, celery):
    done = make(target, f"CELERY={celery}")
    assert_refused(done, "Celery 5.2 needs Python 3.11, and python3 is 3.12.")
    assert "PYTHON=/path/to/python3.11" in done.stderr
    assert not (clone / ".venvs").exists()


def test_a_python311_that_is_something_else_is_not_used(make, programs, python312):
    (programs / "python3.11").symlink_to(python312)
    assert_refused(make("doctor", "CELERY=5.2.7"), "python3 is 3.12")


def test_a_named_python_is_not_swapped_for_another(make, programs, python311):
    (programs / "python3.11").symlink_to(python311)
    assert_refused(make("doctor", "CELERY=5.2.7", "PYTHON=python3"), "python3 is 3.12")


@pytest.mark.parametrize("celery", ["5.2", "5.2.6", "5.1.*", "4.4.7"])
def test_an_older_celery_is_refused(make, clone, celery):
    assert_refused(make("doctor", f"CELERY={celery}"), "needs Celery 5.2.7 or newer")
    assert not (clone / ".venvs").exists()


def test_the_remedy_mends_what_a_failed_start_left(make, clone, python311, python312):
    left_by_a_failed_start(clone / VENV, python312)
    assert_refused(make("doctor", "CELERY=5.2.7"), "python3 is 3.12")

    done = make("doctor", "CELERY=5.2.7", f"PYTHON={python311}")
    assert "on Celery 5.2.7" in done.stdout, done.stderr
    assert "You are ready" in done.stdout
    # From then on there is nothing to name, and nothing to install.
    assert make("--question", f"{VENV}/.installed-course", "CELERY=5.2.7").returncode == 0

    # Only what this Celery cannot use has left its pinned version.
    found = installed(clone / VENV)
    pins = pins_for(TARGETS[0])
    moved = {name for name, version in found.items() if pins.get(name, version) != version}
    assert {"celery", "billiard"} <= moved <= {"celery", "billiard", "setuptools"}


def test_a_changed_pin_reaches_an_existing_environment(make, clone):
    assert make(".venv/.installed-course").returncode == 0
    assert installed(clone / ".venv")["waitress"] == pins_for(TARGETS[0])["waitress"] != "3.0.1"
    pins = clone / "constraints.txt"
    pins.write_text(re.sub(r"(?m)^waitress==.*", "waitress==3.0.1", pins.read_text()))
    assert make(".venv/.installed-course").returncode == 0
    assert installed(clone / ".venv")["waitress"] == "3.0.1"


def test_a_python_with_no_pinned_wheels_is_refused_or_replaced(make, clone, programs, python311):
    (clone / "tools").unlink()
    (clone / "tools").mkdir()
    script = (ROOT / "tools/make_venv.py").read_text()
    older = re.sub(r"NEWEST_PYTHON = \(3, \d+\)", "NEWEST_PYTHON = (3, 11)", script)
    (clone / "tools/make_venv.py").write_text(older)
    assert_refused(make("doctor"), "make learn NEWEST=1")
    (programs / "python3.11").symlink_to(python311)
    assert make(".venv/bin/uv").returncode == 0
    assert (clone / ".venv/lib/python3.11").is_dir()


@pytest.mark.parametrize(("celery", "python"), [("5.2.7", "python3.11"), ("5.3.6", "python3.12")])
def test_the_python311_on_path_is_used_only_where_needed(
    make, clone, programs, python311, celery, python
):
    (programs / "python3.11").symlink_to(python311)
    done = make(f".venvs/celery-{celery}/bin/uv", f"CELERY={celery}")
    assert done.returncode == 0, done.stderr
    assert (clone / f".venvs/celery-{celery}/lib/{python}/site-packages/uv").is_dir()


def test_an_environment_that_the_user_named_is_never_emptied(make, clone, python311, python312):
    left_by_a_failed_start(clone / "mine", python312)
    done = make("doctor", "CELERY=5.2.7", "VENV=mine", f"PYTHON={python311}")
    assert_refused(done, "Delete it, or name another VENV")
    assert (clone / "mine/lib/python3.12").is_dir()
