"""The last lesson's model task and its test work in a project, and the cheat sheet has the same."""

import os
import re
import socket
import subprocess
import sys

import pytest
from lessons import ROOT, every

from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.learner.chapter import EXERCISE
from retrylab.team.cells import shown_solution

NOTEBOOK, INDEX = every(EXERCISE)["from-nothing/whole-task"]
TASK = shown_solution(NOTEBOOK.cells, INDEX)
[TEST] = re.findall(
    r"<summary>Its test</summary>.*?```python\n(.*?)```",
    "".join(cell.source for cell in NOTEBOOK.cells),
    re.DOTALL,
)

OWN_CODE = """\
from celery import Celery
from redis import Redis

app = Celery("tasks", broker={url!r}, backend={url!r})
redis_client = Redis.from_url({url!r})

"""


def run_its_test(task, folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("CELERY", "PYTEST"))}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # the port is ours, and nothing listens on it
        url = f"redis://127.0.0.1:{closed.getsockname()[1]}/0"
        (folder / "tasks.py").write_text(OWN_CODE.format(url=url) + task)
        (folder / "test_tasks.py").write_text(TEST)
        return subprocess.run(
            [sys.executable, "-m", "pytest"],
            cwd=folder,
            env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout


def test_its_test_passes(tmp_path):
    assert "= 1 passed" in run_its_test(TASK, tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "shown"),
    [
        ("int(err.retry_after)", "err.retry_after", "FAILURE TypeError"),
        (", key=order", "", "assert 2 == 1"),
    ],
    ids=["int", "key"],
)
def test_each_suggested_break_fails_its_test(tmp_path, right, wrong, shown):
    printed = run_its_test(TASK.replace(right, wrong), tmp_path)
    assert "= 1 failed" in printed
    assert shown in printed


def test_the_costs_that_the_lesson_names():
    send = "site.script('/a', {})\ncrawl.delay('order-1', '/a')"
    outage, date = run_experiments(
        [
            Experiment(TASK, send.format(script), "--skip-delays")
            for script in ("'down'", "'busy', retry_after='Fri, 01 Jan 2027 12:00:00 GMT'")
        ]
    )
    assert 465 <= round(sum(retry.delay for retry in outage.trace.retries)) <= 930
    assert str(date.trace.result).startswith("FAILURE ValueError")


@pytest.mark.parametrize(
    ("heading", "snippet"), [("A model task", TASK), ("Its test", TEST)], ids=["task", "test"]
)
def test_the_cheat_sheet_shows_the_same(heading, snippet):
    sheet = (ROOT / "book/cheat-sheet.md").read_text()
    section = sheet.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    assert re.findall(r"```python\n(.*?)```", section, re.DOTALL) == [snippet]


def test_both_fit_a_column_of_the_printed_sheet():
    assert max(map(len, (TASK + TEST).splitlines())) <= 58
