"""The options of `celery worker`: the lab's defaults, and a check of the learner's."""

import argparse
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from retrylab.errors import CellError, LabError
from retrylab.limits import POOL_PROCESSES
from retrylab.servers.addresses import parse_keep

# macOS does not fork safely, so billiard spawns there. This lets that path be tested elsewhere.
FORCE_SPAWN = os.environ.get("RETRYLAB_START_METHOD") == "spawn"

# The lab's own options.
SKIP_DELAYS = "--skip-delays"
JOIN = "--join"
KEEP = "--keep"

DEFAULT_OPTIONS = (
    "--loglevel=INFO",
    # These three talk to other workers. Looking for those takes a second.
    "--without-gossip",
    "--without-mingle",
    "--without-heartbeat",
)


def spawns_children() -> bool:
    return FORCE_SPAWN or sys.platform == "darwin"


def needs_new_interpreter(options: list[str]) -> bool:
    green = any(option.endswith(("gevent", "eventlet")) for option in options)
    return green or spawns_children()


class Options(NamedTuple):
    celerys: list[str]
    keep: tuple[str, ...]


def split_options(options: Sequence[str]) -> Options:
    """Take the lab's own options out from among Celery's."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(KEEP, action="append", nargs="?", const="", default=[])
    ours, rest = parser.parse_known_args(options)
    return Options(
        [each for each in rest if each not in (SKIP_DELAYS, JOIN)], parse_keep(ours.keep)
    )


def parse_options(line: str, app: Any) -> list[str]:
    """Check a %%worker line with Celery's own parser, before the last worker is given up."""
    if not line.strip():
        return []
    import click
    from celery.bin.base import CLIContext
    from celery.bin.worker import worker

    try:
        options = shlex.split(line, comments=True)
        celerys = split_options(options).celerys
        celery = CLIContext(app, no_color=True, workdir=None)
        # Celery 5.2 declares --uid twice, and click warns of it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            context = worker.make_context("worker", celerys, obj=celery, help_option_names=[])
        _check(context.args, context.params)
    except (click.ClickException, ValueError, ImportError, LabError) as error:
        cause = error.format_message() if isinstance(error, click.ClickException) else error
        hint = f" The lab has {SKIP_DELAYS}, with no value." if "skip" in str(cause) else ""
        raise CellError(f"  Cell, line 1\n    %%worker {line}\n{cause}{hint}") from None
    return options


def name_in(options: Sequence[str]) -> str | None:
    """Return the worker's name: "old" for `--hostname celery@old`, `old@%h` or `old`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-n", "--hostname")
    if not (hostname := parser.parse_known_args(options)[0].hostname):
        return None
    name, _, host = hostname.partition("@")
    return str(host if name in ("", "celery") and host else name)


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,19}", name)):
        raise LabError(
            f"A worker's name is up to 20 letters, digits, dots or dashes, not {name!r}."
        )
    return name


def _check(leftovers: list[str], params: dict[str, Any]) -> None:
    if leftovers:
        raise ValueError(f"Unexpected argument: {leftovers[0]}")
    if params["detach"]:
        raise ValueError("The lab cannot watch a detached worker: leave out --detach.")
    counts = [params["concurrency"], *(params["autoscale"] or ())]
    too_many = any(isinstance(count, int) and count > POOL_PROCESSES for count in counts)
    if too_many and "prefork" in str(params["pool"]):
        raise ValueError(f"The lab runs at most {POOL_PROCESSES} pool processes.")
