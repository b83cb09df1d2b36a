"""Lesson 22 shows the model task, which keeps its promises and passes its test."""

import os
import re
import socket
import subprocess
import sys

import pytest
from faults.deployment import MODEL, edited
from lessons import every

from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.learner.chapter import EXERCISE
from retrylab.team.cells import shown_solution
from retrylab.team.repairs import Answer

NOTEBOOK, INDEX = every(EXERCISE)["from-nothing/whole-task"]
FOLDS = dict(
    re.findall(
        r"<summary>([^<]*)</summary>(?:(?!</details>).)*?```python\n(.*?)```",
        "".join(cell.source for cell in NOTEBOOK.cells),
        re.DOTALL,
    )
)


def run_its_test(source, folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("CELERY", "PYTEST"))}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # the port is ours, and nothing listens on it
        url = f"redis://127.0.0.1:{closed.getsockname()[1]}"
        servers = dict.fromkeys(["CELERY_BROKER_URL", "CELERY_RESULT_BACKEND", "REDIS_URL"], url)
        (folder / "model_task.py").write_text(source)
        (folder / "test_model_task.py").write_text(FOLDS["Its test"])
        return subprocess.run(
            [sys.executable, "-m", "pytest"],
            cwd=folder,
            env=environment | servers | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout


def test_the_lesson_shows_the_file():
    assert FOLDS["model_task.py"] == MODEL


def test_it_keeps_the_eight_promises():
    # A cell is given `app` and `redis_client`.
    cell = re.sub(r"(?m)^(redis_client|broker, backend|app) = .*\n", "", MODEL)
    cell = re.sub(r"if broker\.startswith.*", "if False:", cell)
    assert not Answer("from-nothing/whole-task", "model", cell, passes=True).problem()


def test_a_pyamqp_address_gets_the_settings_for_rabbitmq(tmp_path):
    (tmp_path / "model_task.py").write_text(MODEL)
    servers = dict.fromkeys(["CELERY_RESULT_BACKEND", "REDIS_URL"], "redis://")
    show = "from model_task import app; print(app.conf.broker_transport_options)"
    printed = subprocess.check_output(  # the import connects to nothing
        [sys.executable, "-c", show],
        cwd=tmp_path,
        env=os.environ | servers | {"CELERY_BROKER_URL": "pyamqp://"},
        text=True,
    )
    assert printed == "{'confirm_publish': True}\n"


def test_its_test_passes(tmp_path):
    assert "= 1 passed" in run_its_test(MODEL, tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "shown"),
    [("return float(header)", "return 0", "== 120"), (", key=order", "", "assert 2 == 1")],
    ids=["retry_after", "key"],
)
def test_each_suggested_break_fails_its_test(tmp_path, right, wrong, shown):
    printed = run_its_test(edited((right, wrong)), tmp_path)
    assert "= 1 failed" in printed
    assert shown in printed


def test_the_solution_has_the_limits_that_the_lesson_names():
    send = "site.script('/a', {})\ncrawl.delay('order-1', '/a')"
    outage, date = run_experiments(
        [
            Experiment(shown_solution(NOTEBOOK.cells, INDEX), send.format(script), "--skip-delays")
            for script in ("'down'", "'busy', retry_after='Fri, 01 Jan 2027 12:00:00 GMT'")
        ]
    )
    assert 465 <= round(sum(retry.delay for retry in outage.trace.retries)) <= 930
    assert str(date.trace.result).startswith("FAILURE ValueError")
