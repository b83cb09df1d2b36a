"""`python -m retrylab.audit [PATH...]`, which needs nothing but the standard library."""

import argparse
import io
import signal
import sys

from .command import add_arguments, run

parser = argparse.ArgumentParser(
    prog="python -m retrylab.audit", description="Find Celery retry and result mistakes."
)
add_arguments(parser)
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")  # as standard error is
try:
    sys.exit(run(parser.parse_args()))
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
