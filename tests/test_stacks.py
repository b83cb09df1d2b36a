"""Run each row of book/stacks.md on each of its stacks, and compare it with the page."""

import contextlib
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pytest
from lessons import ROOT
from packaging.version import Version
from stack_cases import BY_BACKEND, BY_BROKER, CLEANUP, EVERYWHERE, IN_AN_OUTAGE
from test_versions import read_table

from retrylab.grading.experiments import run_experiments

PAGE = (ROOT / "book/stacks.md").read_text(encoding="utf-8")
LESSON_LINK = re.compile(r"^\| \[(\d\d)\]\(\.\./notebooks/(.+?)\) ", re.MULTILINE)
TABLE = read_table(LESSON_LINK.sub("| ", PAGE))
CASES = BY_BROKER | BY_BACKEND | IN_AN_OUTAGE | EVERYWHERE


@dataclass(frozen=True)
class Stack:
    broker: str
    backend: str

    @property
    def settings(self):
        lines = [
            f"app.conf.broker_url = {self.broker!r}",
            f"app.conf.result_backend = {self.backend!r}",
            # Or a message that is recorded as sent might not be on its RabbitMQ queue yet.
            "app.conf.broker_transport_options = {'confirm_publish': True}",
        ]
        if self.backend == "django-db":
            lines.append("import django; django.setup()")
        return "\n".join(lines) + "\n"


REDIS, RABBITMQ = "redis://localhost", "amqp://localhost"
STACKS = {
    "Redis": Stack(REDIS, REDIS),
    "RabbitMQ": Stack(RABBITMQ, REDIS),
    "SQLAlchemy": Stack(REDIS, "db+postgresql://localhost:1/results"),
    "django-db": Stack(REDIS, "django-db"),
    "rpc://": Stack(RABBITMQ, "rpc://"),
}
BROKERS = ["Redis", "RabbitMQ"]
OWN_SERVERS = ["Redis", "SQLAlchemy", "django-db"]  # which can stop without the broker
BACKENDS = [*OWN_SERVERS, "rpc://"]
CELLS = [
    *((case, stack) for case in BY_BROKER for stack in BROKERS),
    *((case, stack) for case in BY_BACKEND for stack in BACKENDS),
    *((case, stack) for case in IN_AN_OUTAGE for stack in OWN_SERVERS),
    *((case, stack) for case in EVERYWHERE for stack in STACKS),
]

DJANGO_SETTINGS = """\
INSTALLED_APPS = ["django_celery_results"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "HOST": "/nowhere", "NAME": "shop"}
}
"""


def experiment_for(case, stack):
    """Experiments share a worker if their options are equal, so its name says which do."""
    experiment = CASES[case]
    name = f"stack{list(STACKS).index(stack)}"
    # Callers on rpc:// disturb each other. It goes on taking a reused thread's replies, and it
    # acknowledges them on a connection that is back in the pool, where a failed send closes it.
    if experiment.options or stack == "rpc://":
        name += f"-{list(CASES).index(case)}"
    return replace(
        experiment,
        code=STACKS[stack].settings + experiment.code,
        options=f"{experiment.options} --hostname {name}",
        seconds=90,
    )


def observe(cells):
    """What each caller printed, or what went wrong."""
    # The cleanup would delete the results of the other cases.
    first = [(case, stack) for case, stack in cells if case != CLEANUP]
    last = [(case, stack) for case, stack in cells if case == CLEANUP]
    seen = {}
    for batch in (first, last):
        runs = run_experiments([experiment_for(*cell) for cell in batch], share_workers=True)
        for (case, stack), run in zip(batch, runs, strict=True):
            seen[f"{stack}: {case}"] = run.error or run.trace.problem or run.printed.strip()
    return seen


def observe_django():
    import django

    django.setup()
    seen = observe([(case, stack) for case, stack in CELLS if stack == "django-db"])
    Path("django.json").write_text(json.dumps(seen))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """Django loads once in a process, so its column has a process of its own."""
    folder = tmp_path_factory.mktemp("stacks")
    (folder / "stack_settings.py").write_text(DJANGO_SETTINGS)
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "stack_settings",
        "PYTHONPATH": os.pathsep.join([str(folder), *sys.path]),
    }
    command = [sys.executable, "-c", "import test_stacks; test_stacks.observe_django()"]
    with contextlib.chdir(folder), subprocess.Popen(command, env=environment) as django:
        others = observe([(case, stack) for case, stack in CELLS if stack != "django-db"])
    assert django.returncode == 0
    return others | json.loads((folder / "django.json").read_text())


@pytest.mark.skipif(
    Version(version("celery")).release < (5, 7), reason="book/stacks.md is about Celery 5.7"
)
@pytest.mark.parametrize(("case", "stack"), CELLS)
def test_the_cell_is_what_happens(case, stack, seen):
    column = "Every stack" if case in EVERYWHERE else stack
    assert seen[f"{stack}: {case}"] == TABLE[case][column]


def test_each_cell_has_a_run_and_each_run_a_cell():
    assert {case: list(row) for case, row in TABLE.items()} == (
        dict.fromkeys(BY_BROKER, BROKERS)
        | dict.fromkeys(BY_BACKEND, BACKENDS)
        | dict.fromkeys(IN_AN_OUTAGE, OWN_SERVERS)
        | {case: ["Every stack"] for case in EVERYWHERE}
    )


def test_each_row_links_to_the_lesson_that_it_names():
    links = LESSON_LINK.findall(PAGE)
    assert len(links) == len(TABLE)
    for number, link in links:
        [lesson] = (ROOT / "notebooks").glob(f"{number}-*.ipynb")
        # A reference page is named after its lesson.
        assert link.startswith((lesson.name, f"{lesson.stem.partition('-')[2]}-"))
