"""A pytest plugin that starts nbval's kernels on reserved ports. It has no option for that."""

import nbval.kernel
from jupyter_client import KernelManager


def pytest_configure():
    from retrylab.team.recording import reserved_ports

    nbval.kernel.KernelManager = lambda **options: KernelManager(**options, **reserved_ports())
