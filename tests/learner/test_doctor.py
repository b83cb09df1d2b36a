"""A Celery that has moved one of the recorder's hooks is reported, and not misdrawn."""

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


@pytest.mark.parametrize(
    ("change", "complaint"),
    [(RENAMED, "has no celery.worker.consumer"), (BYPASSED, "did not see the backend's writes")],
)
def test_doctor_names_what_has_moved(tmp_path, change, complaint):
    (tmp_path / "sitecustomize.py").write_text(change)
    done = subprocess.run(
        [sys.executable, "-c", "import sys, retrylab.cli; sys.exit(retrylab.cli.main(['doctor']))"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert complaint in done.stderr
