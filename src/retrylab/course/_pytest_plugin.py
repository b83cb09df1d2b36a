"""Loaded into the pytest that runs a learner's tests: confine them, and report how they ended."""

import functools
import gc
import json
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from celery.backends.redis import RedisBackend

from retrylab.record.describe import shorten
from retrylab.record.recorder import Recorder, set_default_recorder
from retrylab.record.watch import watch_worker
from retrylab.servers.namespace import Namespace
from retrylab.servers.redis.databases import DEFAULT_DATABASE
from retrylab.servers.sink import StreamSink
from retrylab.testing.lab import Lab
from retrylab.testing.project_lab import ProjectLab
from retrylab.worker.patches import install_patches

_REPORT = Path("endings.json").absolute()
_endings: list[dict[str, str]] = []
_copied: set[Lab] = set()


@functools.cache
def _namespace() -> Namespace:
    url, namespace_id = json.loads(os.environ["RETRYLAB_TEST_LEASE"])
    return Namespace(url, namespace_id)


def pytest_configure() -> None:
    _report(running="test_tasks.py")
    sink = StreamSink(_namespace())
    # This points every app and client at the lab's Redis, and records a worker that a test starts.
    install_patches()
    watch_worker(sink)
    set_default_recorder(Recorder(sink))


def pytest_runtest_logstart(location: tuple[str, int | None, str]) -> None:
    _report(running=location[2])


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" and report.passed:
        _endings.append({"test": report.head_line or "", "how": "passed", "why": ""})


def pytest_exception_interact(node: pytest.Item, call: pytest.CallInfo[Any]) -> None:
    assert call.excinfo
    error = call.excinfo.value
    if isinstance(error, pytest.Collector.CollectError):
        error = error.__cause__ or error
    why = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
    if isinstance(error, pytest.FixtureLookupError):
        why = f"fixture {error.argname!r} not found"
    how = "failed" if call.when == "call" else "error"
    _endings.append({"test": node.name, "how": how, "why": shorten(why)})
    _report(running=node.name)
    if how == "failed":
        node.session.shouldstop = "One failure decides the verdict."


def pytest_runtest_logfinish() -> None:
    if (lab := ProjectLab.latest) and lab not in _copied:
        _copied.add(lab)
        _copy_to_the_grader(lab)


def _copy_to_the_grader(lab: Lab) -> None:
    """Copy the events and results of a `real_worker` to the grader, for the verdict to show."""
    trace = lab.reader.read()
    to_monotonic = time.monotonic() - time.time()
    events = [replace(event, at=event.at + to_monotonic) for event in trace.recorded]
    StreamSink(_namespace()).write("", events)
    if isinstance(lab.backend, RedisBackend):
        for key in map(lab.backend.get_key_for_task, trace.tasks):
            if stored := lab.backend.get(key):
                _namespace().databases.client(DEFAULT_DATABASE).set(key, stored)


def pytest_sessionfinish() -> None:
    _report(running=None)
    gc.freeze()  # or pytest would search all of memory for garbage, several times, as it ends


def _report(running: str | None) -> None:
    """Write the endings so far to the report, in case a test hangs or ends the process."""
    unfinished = [{"test": running, "how": "unfinished", "why": ""}] if running else []
    _REPORT.write_text(json.dumps(_endings + unfinished))
