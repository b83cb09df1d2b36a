"""A pytest plugin: which command runs each test, and how xdist shares the tests out.

`make quick` runs what QUICK matches. `make test-slow` runs what SLOW matches, and every test that
uses a browser. `make test` runs all the rest, QUICK included, so a new test needs no entry here.
A pattern is a file, a folder or `file::test`, and may hold `*`.
"""

from fnmatch import fnmatchcase

import pytest
from xdist.scheduler import LoadFileScheduling

QUICK = [
    "tests/audit/test_audit_autoretry.py",
    "tests/audit/test_audit_following_calls.py",
    "tests/audit/test_audit_handlers.py",
    "tests/audit/test_audit_marks.py",
    "tests/audit/test_audit_retry_calls.py",
    "tests/audit/test_audit_settings.py",
    "tests/audit/test_audit_waiting.py",
    "tests/course/test_dedupe_solution.py",  # on a real worker
    "tests/course/test_lesson_shape.py",
    "tests/course/test_nothing_is_missing.py",
    "tests/course/test_questions.py",
    "tests/course/test_released_names.py",
    "tests/hub/test_room.py",
    "tests/site/test_agendas.py",
    "tests/team/test_course_file.py",
    "tests/test_installs.py",
    "tests/test_tiers.py",
    "tests/trace",
]

SLOW = [
    # Packaging and installing
    "tests/learner/test_make_chooses_python.py",
    "tests/test_installs.py::test_the_pins_are_complete_*",
    "tests/test_slim_install.py",
    # Sites and released copies
    "tests/learner/test_released_copy.py",
    "tests/site/test_built_site.py",
    "tests/site/test_without_a_browser.py",
    "tests/team/test_book.py",
    # Other stacks and versions
    "tests/site/test_cheat_sheet_together.py",
    "tests/test_stacks.py",
    "tests/test_versions.py",
    # The lessons again, in other ways than nbval's
    "tests/course/test_every_cell_twice.py",
    "tests/test_checks_can_fail.py",
    "tests/test_recording_is_stable.py",
]

# These start first, in this order, so that no process is left with a long file at the end.
LONGEST = [
    "tests/course/test_exercises.py",
    "tests/site/test_built_site.py",
    "tests/site/test_main_loop.py",
    "tests/test_stacks.py",
    "tests/plain_worker",
    "tests/cells",
    "notebooks",
]

# A file's tests run in one process, where they share fixtures. These files share nothing costly.
SPREAD = [
    "tests/course/test_every_cell_twice.py",
    "tests/course/test_exercises.py",
    "tests/test_checks_can_fail.py",
]


def matches(name, *patterns):
    """Whether a pattern names this test or file, or something that holds it."""
    endings = ("", "/*", "::*", "[[]*")
    return any(fnmatchcase(name, pattern + end) for pattern in patterns for end in endings)


def tiers_of(test_id, fixtures=()):
    if matches(test_id, *SLOW) or "browser" in fixtures:
        return {"slow"}
    return {"quick", "test"} if matches(test_id, *QUICK) else {"test"}


def pytest_addoption(parser):
    parser.addoption("--tier", choices=["quick", "test", "slow"], help="run only this tier")


def pytest_ignore_collect(collection_path, config):
    """Leave out whole files where possible, since every process would import them."""
    tier, path = config.getoption("tier"), collection_path
    if tier in ("quick", "test") and path.is_file() and path.is_relative_to(config.rootpath):
        name = path.relative_to(config.rootpath).as_posix()
        has_quick_tests = any(pattern.startswith(f"{name}::") for pattern in QUICK)
        if tier not in tiers_of(name) and not has_quick_tests:
            return True
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not (tier := config.getoption("tier")):
        return
    chosen, others = [], []
    for item in items:
        wanted = tier in tiers_of(item.nodeid, getattr(item, "fixturenames", ()))
        (chosen if wanted else others).append(item)
    config.hook.pytest_deselected(items=others)

    def place(item):
        places = (n for n, pattern in enumerate(LONGEST) if matches(item.nodeid, pattern))
        return next(places, len(LONGEST))

    items[:] = sorted(chosen, key=place)


class Scheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return nodeid if matches(nodeid, *SPREAD) else super()._split_scope(nodeid)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log) if config.getoption("dist") == "loadfile" else None
