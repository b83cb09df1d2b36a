import subprocess
import sys

import pytest

JUPYTER = {"IPython", "ipywidgets", "ipykernel"}


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("retrylab.trace.experiment", {"celery", "redis", *JUPYTER}),
        ("retrylab.draw.boards, retrylab.draw.verdict", {"celery", "redis", *JUPYTER}),
        ("retrylab.worker.runner, retrylab.crawler", JUPYTER),
        ("retrylab.cli, retrylab.audit.command", {"celery", "redis", "retrylab.lab", *JUPYTER}),
    ],
)
def test_a_layer_imports_nothing_above_it(module, forbidden):
    program = f"import sys, {module}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not forbidden & set(imported)
