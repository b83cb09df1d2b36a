"""`doctor` on machines that differ: a Celery that has moved a hook, and a missing locale."""

import os
import subprocess
import sys

import pytest

RENAMED = "from celery.worker.consumer import Consumer\ndel Consumer.on_invalid_task"
# The method is still there, and the worker no longer goes through it.
BYPASSED = """\
from celery.backends.base import Backend
from celery.backends.redis import RedisBackend
RedisBackend.store_result = Backend.store_result
"""


def doctor(*options, **environment):
    program = f"from retrylab.cli import main; exit(main({['doctor', *options]}))"
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [(RENAMED, "has no celery.worker.consumer"), (BYPASSED, "did not see the backend's writes")],
)
def test_doctor_names_what_has_moved(tmp_path, change, complaint):
    (tmp_path / "sitecustomize.py").write_text(change)
    done = doctor(PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert complaint in done.stderr


def test_a_worker_that_cannot_start_gets_its_own_error_and_a_remedy(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from celery.worker.worker import WorkController\n"
        "def refuse(*_, **__): raise RuntimeError('kombu is too old')\n"
        "WorkController.setup_instance = refuse"
    )
    said = doctor(PYTHONPATH=str(tmp_path)).stderr
    assert "kombu is too old" in said
    assert "Run `pip check`" in said


def test_a_new_redis_starts_under_a_locale_that_is_not_installed():
    # With none on PATH, the lab uses conda-forge's, which is newer than 7.4.
    done = doctor(PATH="/nowhere", LANG="xx_XX.UTF-8", LC_ALL="xx_XX.UTF-8", RETRYLAB_REDIS_URL="")
    assert done.returncode == 0, done.stderr


def test_postgres_is_tried_only_when_asked(tmp_path):
    assert "It can store results in PostgreSQL." in doctor("--postgres").stdout
    (tmp_path / "psycopg.py").write_text("raise ImportError('no libpq')")
    assert doctor(PYTHONPATH=str(tmp_path)).returncode == 0
    done = doctor("--postgres", PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert "no libpq" in done.stderr


def test_an_environment_with_both_distributions_is_reported(tmp_path):
    (tmp_path / "retrylab_slim-0.2.0.dist-info").mkdir()
    (tmp_path / "retrylab_slim-0.2.0.dist-info/METADATA").write_text("Name: retrylab-slim\n")
    done = doctor(PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert "has both retrylab and retrylab-slim" in done.stderr
