"""Run each row of book/versions.md on the installed Celery, and compare it with the page."""

import contextlib
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from lessons import ROOT
from packaging.version import Version
from plain_worker.scene import play
from version_cases import CASES
from version_scenes import SCENES

from retrylab.grading.experiments import Experiment, run_experiments

PAGE = ROOT / "book/versions.md"
INSTALLED = version("celery")


def plain(cell):
    return re.sub(r"\[(.+?)\]\(.+?\)", r"\1", cell).replace("`", "").strip()


def read_table(page):
    """{case: {release: cell}}, from every table on the page."""
    rows = {}
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *body = [line.strip("|").split("|") for line in table.splitlines()]
        for case, *cells in body:
            assert plain(case) not in rows, f"{case} has two rows"
            row = rows[plain(case)] = {}
            left = None
            for release, cell in zip(header[1:], cells, strict=True):
                left = row[plain(release)] = left if plain(cell) == "same" else plain(cell)
    return rows


def column_for(installed, releases):
    """The column of this minor version, or the last one before it."""
    minor = Version(installed).release[:2]
    return max((r for r in releases if Version(r).release[:2] <= minor), key=Version)


TABLE = read_table(PAGE.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("versions")):  # for the SQLite backend
        return dict(zip(CASES, run_experiments(list(CASES.values())), strict=True))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    printed = play(list(SCENES.values()), tmp_path_factory.mktemp("scenes"))
    return dict(zip(SCENES, printed, strict=True))


def assert_cell(case, printed):
    column = column_for(INSTALLED, TABLE[case])
    assert printed.strip() == TABLE[case][column], f"Celery {INSTALLED}, column {column}"


@pytest.mark.parametrize("case", CASES)
def test_the_cell_is_what_happens(case, runs):
    run = runs[case]
    assert (run.trace.problem, run.error) == (None, None)
    assert_cell(case, run.printed)


@pytest.mark.parametrize("case", SCENES)
def test_the_cell_is_what_happens_on_plain_workers(case, scenes):
    assert_cell(case, scenes[case])


@pytest.mark.skipif(Version(INSTALLED) < Version("5.3"), reason="its pool forks on macOS too")
def test_spawned_pool_processes_run_tasks_as_they_must_on_macos():
    doctor = [sys.executable, "-c", "from retrylab.cli import main; exit(main(['doctor']))"]
    subprocess.run(doctor, env=os.environ | {"RETRYLAB_START_METHOD": "spawn"}, check=True)


def test_each_row_has_a_case_and_each_case_a_row():
    assert sorted(TABLE) == sorted([*CASES, *SCENES])


def test_the_columns_are_the_releases_that_the_matrix_runs():
    matrix = re.search(r"^TABLE_VERSIONS = (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {tuple(row) for row in TABLE.values()} == {tuple(matrix[1].split())}


@pytest.mark.parametrize(
    ("installed", "column"),
    [("5.3.0", "5.3.6"), ("5.7.0rc1", "5.7.0"), ("5.10.0", "5.7.0"), ("6.0.0", "5.7.0")],
)
def test_a_release_with_no_column_of_its_own_uses_the_nearest(installed, column):
    assert column_for(installed, ["5.2.7", "5.3.6", "5.7.0"]) == column


STALLING_MAIN_PROCESS = """\
import time
from celery.signals import worker_ready
from retrylab.crawler import site

@worker_ready.connect
def stall_after_handing_over(sender, **_):
    pool = sender.pool._pool

    def stall():
        if any(job._write_to and not job._accepted for job in pool._cache.values()):
            time.sleep(0.5)
            pool.maintain_pool()

    sender.hub.on_tick.add(stall)

@app.task
def job():
    site.get("page")
"""


def test_a_kill_loses_the_task_however_late_the_main_process_hears_of_its_start():
    caller = "site.script('page', 'kill', 'ok'); job.delay()"
    [run] = run_experiments([Experiment(STALLING_MAIN_PROCESS, caller)])
    assert str(run.trace.result).startswith("FAILURE WorkerLostError")
