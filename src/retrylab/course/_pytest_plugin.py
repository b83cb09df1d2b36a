"""Loaded into the pytest that runs a learner's tests: confine them, and report how they ended."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
import redis

from retrylab.errors import LabError
from retrylab.lab.lease import Lease
from retrylab.lab.sink import StreamSink, current_lease
from retrylab.lab.takeover import take_over
from retrylab.record.describe import shorten
from retrylab.record.patching import Function, around
from retrylab.record.recorder import Recorder, set_default_recorder
from retrylab.record.watch import watch_worker

_endings: list[dict[str, str]] = []


def pytest_configure() -> None:
    url, lease_id = json.loads(os.environ["RETRYLAB_TEST_LEASE"])
    sink = StreamSink(Lease(url, lease_id))
    # This points every Celery app at the lab's Redis, and records a worker that a test starts.
    take_over()
    watch_worker(sink)
    set_default_recorder(Recorder(sink))
    for kind in (redis.Connection, redis.UnixDomainSocketConnection):
        around(kind, "_connect", _only_to_the_lab)


def _only_to_the_lab(original: Function, connection: Any) -> Any:
    """A fixture that empties "the test Redis" must not find the learner's own."""
    lab = urlsplit(current_lease().url)
    address = getattr(connection, "host", None), getattr(connection, "port", None)
    if address != (lab.hostname, lab.port or 6379):
        raise LabError("a graded test can reach only the lab's Redis, which is at REDIS_URL")
    return original(connection)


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


def pytest_sessionfinish(session: pytest.Session) -> None:
    Path(session.startpath, "endings.json").write_text(json.dumps(_endings))
