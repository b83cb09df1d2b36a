"""A crash test refuses a task's connection to any address but loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from needs import cannot_test

# With no route out of it, whatever the guard lets through can reach only the test's own listener.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
SET_UP = "ip link set lo up; ip address add 192.0.2.1/32 dev lo"


def test_in_a_network_namespace(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, SET_UP]).returncode:
        cannot_test("A network namespace needs Linux, `unshare` and `ip`.")
    shutil.copy(Path(__file__).with_name("other_machine.py"), tmp_path / "test_calls.py")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "RETRYLAB"))}
    done = subprocess.run(
        [*ISOLATED, f'{SET_UP}; exec "$0" -m pytest -q', sys.executable],
        cwd=tmp_path,
        env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
