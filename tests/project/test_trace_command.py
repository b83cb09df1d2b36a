"""`retrylab trace`, in a project's folder."""

import shutil
from pathlib import Path

import pytest
from projects import SPAWN, passes, run, write


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    shutil.copy(Path(__file__).with_name("shop.py"), folder)
    app = "from celery import Celery\napp = Celery(include={!r})\n"
    files = {
        "no_app.py": "x = 1\n",
        "broken.py": "import missing_library\n",
        "misspelt.py": "import os\nos.enviorn\n",
        "broken_tasks.py": app.format(["broken"]),
        "empty.py": app.format([]),
        "sleeps.py": app.format([]) + "import time\n@app.task\ndef nap():\n    time.sleep(600)\n"
        "@app.task(max_retries=None)\ndef again():\n    again.retry()\n",
    }
    write(folder, files)
    return folder


@pytest.mark.parametrize("environment", [{}, SPAWN], ids=["forked", "spawned"])
def test_it_prints_the_timeline_and_saves_the_picture(project, environment):
    command = """retrylab trace -A shop shop.add --args '[2]' --kwargs '{"y": 3}' --html a.html"""
    printed = passes(project, command, **environment)
    assert printed.startswith("add(2, y=3)")
    assert printed.endswith("backend says:     SUCCESS 5\n")
    assert "SUCCESS 5" in (project / "a.html").read_text()


def test_a_problem_gives_status_1(project):
    status, printed = run(project, "retrylab trace -A shop:app shop.swallow")
    assert status == 1
    assert "problem:          A Retry in swallow never reached the worker" in printed


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("-A shpo shop.add", "There is no module 'shpo' here"),
        ("-A no_app shop.add", "no_app is not a Celery app, and holds none"),
        ("-A shop:add shop.add", "shop:add is not a Celery app"),
        ("-A broken shop.add", "No module named 'missing_library'"),
        ("-A misspelt shop.add", 'misspelt.py", line 2'),
        ("-A broken_tasks shop.add", 'broken.py", line 1'),
        ("-A empty shop.add", "The app has no tasks"),
        ("-A shop shop.chrage", "Did you mean shop.charge"),
        ("-A shop charge", "Did you mean shop.charge?"),
        ("-A shop shop.add --args '[1,'", "--args is not JSON"),
        ("-A shop shop.add --args 7", "--args must be a JSON array"),
        ("-A shop shop.add --kwargs '[]'", "--kwargs must be a JSON object"),
        ("-A shop shop.add --args '[1]'", "missing 1 required positional argument: 'y'"),
        ("-A shop shop.add --html nowhere/a.html", "--html needs a file in a folder"),
        ("-A shop shop.add --wait -1", "--wait is a number of seconds above 0"),
        ("-A sleeps sleeps.again", "at its limit of 200 attempts"),
        ("-A sleeps sleeps.nap --wait 1", "had not settled after 1 s"),
    ],
)
def test_what_cannot_be_traced_gets_its_cause_and_status_2(project, arguments, says):
    status, printed = run(project, f"retrylab trace {arguments}")
    assert (status, says in printed) == (2, True), printed
    assert "Traceback" not in printed


def test_its_help_warns_of_side_effects(project):
    assert "real side effects" in " ".join(passes(project, "retrylab trace --help").split())
