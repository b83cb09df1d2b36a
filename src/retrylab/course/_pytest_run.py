"""Situations in which the learner's code is a test file, and ours is the `tasks.py` it tests."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from retrylab.errors import LabError
from retrylab.grading.caller import reason_from
from retrylab.grading.exercise import Promise, Situation
from retrylab.grading.experiment import Experiment
from retrylab.limits import ATTEMPTS_PER_CALL
from retrylab.servers.client import URL_VARIABLE
from retrylab.servers.redis.databases import DEFAULT_DATABASE
from retrylab.servers.sink import current_namespace

PYTEST_SECONDS = 60


@dataclass(frozen=True)
class Ending:
    """How one test ended. An error is one in a fixture, or in importing the file."""

    test: str
    how: Literal["passed", "failed", "error", "unfinished"]
    why: str


@dataclass(frozen=True, kw_only=True)
class UnderPytest(Situation):
    """Runs the learner's tests on `tasks`, and gives `check` the ending of each."""

    tasks: str
    check: Callable[[Sequence[Ending]], None]
    caller: str = ""
    promises: Sequence[Promise] = ()
    expects_a_task: bool = False
    most_attempts: int = ATTEMPTS_PER_CALL

    def experiment(self, code: str) -> Experiment:
        def test(names: object) -> str | None:
            return reason_from(self.check, run_pytest(self.tasks, code))

        # As in the learner's project, no worker reads the queue unless the test starts one.
        return Experiment("", "", "--pool solo --queues unused", settles=False, function=test)


def run_pytest(tasks: str, tests: str) -> list[Ending]:
    """Run pytest in a project of these two files, and return each test's ending."""
    namespace = current_namespace()
    # The learner's own settings could add plugins, or name their real broker.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("CELERY", "PYTEST"))}
    environment |= {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "REDIS_URL": namespace.databases.url_of(DEFAULT_DATABASE),
        URL_VARIABLE: namespace.url,  # for `real_worker`
        "RETRYLAB_TEST_LEASE": json.dumps([namespace.url, namespace.id]),
    }
    command = [sys.executable, "-m", "pytest", "--tb=no", "-p", "retrylab.course._pytest_plugin"]
    with tempfile.TemporaryDirectory(prefix="retrylab-") as folder:
        for name, text in {"pytest.ini": "", "tasks.py": tasks, "test_tasks.py": tests}.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        why = "ended pytest's process"
        try:
            subprocess.run(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=PYTEST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            why = (
                f"had not finished after {PYTEST_SECONDS:g} s:"
                " give every `get()` a timeout of a few seconds"
            )
        try:
            report = json.loads(Path(folder, "endings.json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            raise LabError("pytest ended without a report: run the cell again.") from None
    return [Ending(**(e | {"why": why} if e["how"] == "unfinished" else e)) for e in report]
