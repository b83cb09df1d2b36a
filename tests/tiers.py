"""A pytest plugin: which command runs each test, and how xdist shares the tests out.

`make quick`, `make test-slow` and `make test-twice` run what QUICK, SLOW and TWICE match.
`make test-browser` runs BROWSER, and every test that uses a browser or the built site.
`make test` runs all the rest, QUICK included, so a new test needs no entry here.
A pattern is a file, a folder or `file::test`, and may hold `*`.
"""

import functools
import re
from fnmatch import translate

import pytest
from xdist.scheduler import LoadScopeScheduling

QUICK = [
    "tests/audit/test_audit_autoretry.py",
    "tests/audit/test_audit_command.py",
    "tests/audit/test_audit_following_calls.py",
    "tests/audit/test_audit_handlers.py",
    "tests/audit/test_audit_in_a_repository.py",
    "tests/audit/test_audit_marks.py",
    "tests/audit/test_audit_retry_calls.py",
    "tests/audit/test_audit_settings.py",
    "tests/audit/test_audit_waiting.py",
    "tests/course/test_lesson_shape.py",
    "tests/course/test_nothing_is_missing.py",
    "tests/course/test_questions.py",
    "tests/course/test_released_names.py",
    "tests/course/test_reviews.py",
    "tests/course/test_symptoms.py",
    "tests/faults/test_page.py",
    "tests/faults/test_plain_crawler.py",
    "tests/hub/test_room.py",
    "tests/learner/test_working_copy.py",
    "tests/learner/test_shown_progress.py",
    "tests/learner/test_chosen_route.py",
    "tests/project/test_real_worker.py::test_a_production_backoff_*",  # on a real worker
    "tests/site/test_agendas.py",
    "tests/site/test_predictions_asked_alone.py",
    "tests/team/test_course_file.py",
    "tests/team/test_choosing_a_review.py",
    "tests/team/test_routes.py",
    "tests/test_installs.py",
    "tests/test_tiers.py",
    "tests/trace",
]

# Whole files, so that each site is built once.
BROWSER = ["tests/site/test_built_site.py", "tests/team/test_book.py"]

SLOW = [
    # Packaging and installing
    "tests/learner/test_make_chooses_python.py",
    "tests/test_installs.py::test_the_pins_are_complete_*",
    "tests/test_slim_install.py",
    # Released copies, and the commands for learners and teams
    "tests/audit/test_audit_in_a_repository.py::test_the_hook_*",
    "tests/hub/test_service_ends.py",
    "tests/hub/test_tracker.py",
    "tests/learner/test_corrections.py",
    "tests/learner/test_doctor.py",
    "tests/learner/test_released_copy.py",
    "tests/learner/test_retrylab_command.py",
    "tests/project/test_trace_command.py::test_what_cannot_be_traced_*",
    "tests/site/test_without_a_browser.py",
    "tests/team/test_addresses.py",
    "tests/team/test_check.py",
    "tests/team/test_teaching.py",
    "tests/team/test_recorded_reviews.py",
    # Other stacks and versions, and plain workers to compare with
    "tests/cells/test_postgres.py",
    "tests/cells/test_outages_side_by_side.py",
    "tests/cells/test_rabbitmq.py",
    "tests/cells/test_result_backends.py",
    "tests/course/test_deploy_claims.py",
    "tests/course/test_backend_outage_claims.py",
    "tests/course/test_rabbitmq_claims.py",
    "tests/plain_worker/test_*::test_the_timeline_says_*",
    "tests/course/test_model_task.py",
    "tests/course/test_dead_letter_queue.py",
    "tests/course/test_outside_the_lab.py",
    "tests/project/test_changed_dependencies.py",
    "tests/project/test_redirection.py::test_a_connection_that_is_open_to_rabbitmq_*",
    "tests/project/test_with_outages.py::test_*rabbitmq*",
    "tests/project/test_with_outages.py::test_*postgresql*",
    "tests/project/test_with_outages.py::test_*_a_plain_worker*",
    "tests/project/test_with_django.py",
    "tests/project/test_with_postgres.py",
    "tests/project/test_with_web_frameworks.py",
    "tests/project/test_your_project_page.py",
    "tests/site/test_cheat_sheet_snippets.py",
    "tests/site/test_cheat_sheet_together.py",
    "tests/test_stacks.py",
    "tests/test_versions.py",
    # Fault runs and load. A right repair runs every situation, crash tests included.
    "tests/course/test_exercises.py::test_a_right_repair_passes",
    "tests/cells/test_lifecycle.py",
    "tests/cells/test_shown_as_it_is.py::test_a_fan_out_of_2000_*",
    "tests/crash/test_finds_each_fault.py",
    "tests/crash/test_kill_worker.py",
    "tests/crash/test_other_machines.py",
    "tests/crash/test_waiting_copies.py",
    "tests/faults/test_each_line.py",
    "tests/faults/test_seeded_faults.py",
    "tests/faults/test_sweep.py",
    # The lessons again, in other ways than nbval's
    "tests/audit/test_audit_words_on_the_worker.py",
    "tests/course/test_audit_agrees_with_worker.py",
    "tests/course/test_django_database.py",
    "tests/test_checks_can_fail.py",
    "tests/test_recording_is_stable.py",
]

# A tier of its own, so that CI can run it on another Python.
TWICE = "tests/course/test_every_cell_twice.py"

# These start first, in this order, so that no process is left with a long file at the end.
LONGEST = [
    "tests/site/test_every_lesson_in_jupyterlab.py",
    "tests/site/test_main_loop.py",
    "tests/site/test_real_jupyterlab.py",
    "tests/team/test_check.py",
    "tests/site/test_built_site.py",
    "tests/faults",
    "tests/crash",
    "tests/plain_worker",
    "tests/test_s*.py",
    "tests/learner",
    "tests/team",
    "tests/cells",
    "tests/project",
    "tests/site",
    "tests/course",
    "notebooks",
]

# A file's tests run in one process, where they share fixtures. Each of these may run in any.
APART = [
    TWICE,
    "tests/site/test_every_lesson_in_jupyterlab.py",
    "tests/learner/test_released_copy.py::test_every_cell_runs_*",
    "tests/site/test_built_site.py::test_a_reader_gets_the_whole_lesson_*",
    "tests/site/test_built_site.py::test_on_a_laptop_*",
    "tests/site/test_built_site.py::test_on_a_phone_in_dark_*",
]

# Shared out by lesson, so that only one process starts RabbitMQ, and only one sets Django up.
BY_LESSON = "tests/course/test_exercises.py"


def matches(name, *patterns):
    """Whether a pattern names this test or file, or something that holds it."""
    return bool(_compiled(patterns).match(name))


@functools.cache
def _compiled(patterns):
    endings = ("", "/*", "::*", "[[]*")
    return re.compile("|".join(translate(pattern + end) for pattern in patterns for end in endings))


def tiers_of(test_id, fixtures=()):
    if matches(test_id, TWICE):
        return {"twice"}
    if matches(test_id, *BROWSER) or {"browser", "site"} & {*fixtures}:
        return {"browser"}
    if matches(test_id, *SLOW):
        return {"slow"}
    return {"quick", "test"} if matches(test_id, *QUICK) else {"test"}


def pytest_addoption(parser):
    tiers = ["quick", "test", "browser", "slow", "twice"]
    parser.addoption("--tier", choices=tiers, help="run only this tier")


def pytest_ignore_collect(collection_path, config):
    """Leave out whole files where possible, since every process would import them."""
    tier, path = config.getoption("tier"), collection_path
    is_our_file = path.is_file() and path.is_relative_to(config.rootpath)
    if is_our_file and tier in ("quick", "test", "twice"):
        name = path.relative_to(config.rootpath).as_posix()
        has_quick_tests = any(pattern.startswith(f"{name}::") for pattern in QUICK)
        if tier not in tiers_of(name) and not (tier == "quick" and has_quick_tests):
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


class Scheduling(LoadScopeScheduling):
    def _split_scope(self, nodeid):
        if matches(nodeid, BY_LESSON):
            return f"{BY_LESSON}::{nodeid.partition('[')[2].partition('/')[0]}"
        return nodeid if matches(nodeid, *APART) else super()._split_scope(nodeid)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log) if config.getoption("dist") == "loadscope" else None
