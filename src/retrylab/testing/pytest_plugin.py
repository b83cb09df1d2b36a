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
    messages = list(lab.states.messages.values())
    # A test that sent nothing may be about what a fixture sent, if that fixture is still open.
    messages = messages[lab.earlier_tests_messages :] or ([] if lab.namespace.closed else messages)
    if messages:
        story = repr(lab.timeline([message.task_id for message in messages], wait=0))
        if story.partition("\n")[0] not in report.longreprtext:  # as a note on the exception
            report.sections.append(("Retry Lab timeline", story))
