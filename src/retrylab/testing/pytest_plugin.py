"""A pytest plugin that adds the timeline to the report of a test that fails.

pytest loads it in every run, so it imports nothing of the lab until a test has.
"""

import sys
from collections.abc import Generator
from typing import Any

import pytest


def _latest_lab() -> Any:
    """Return the lab of the latest `real_worker`, with its events read, or None."""
    lab = getattr(sys.modules.get("retrylab.testing.project_lab"), "ProjectLab", None)
    if lab := lab and lab.latest:
        lab.reader.catch_up()
    return lab


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    if lab := _latest_lab():  # an earlier test's, or that of a fixture with a wider scope
        lab.earlier_tests_messages = len(lab.states.messages)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not (report.failed and (lab := _latest_lab())):
        return
    story = lab.story_for_a_failure(since=lab.earlier_tests_messages)
    if not (story or lab.namespace.closed):  # the test may be about what its fixture sent
        story = lab.story_for_a_failure()
    if story and story.partition("\n")[0] not in report.longreprtext:  # as an exception's note
        report.sections.append(("Retry Lab timeline", story))
