"""Put a case's pieces together, into the source that both sides run."""

import re
import textwrap

from task_parts import BACKENDS, FORMS, HANDLERS, PLACEMENTS, REGISTRATIONS

IMPORTS = """\
import functools, os, sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from celery import Task, shared_task
from celery.exceptions import Retry
"""

# Attempts that wait side by side are alike, so their order cannot change the outcome.
LATER_ATTEMPTS = 'if self.request.retries:\n    return "done"\n'


def app_source(backend, redis_url):
    return _fill(BACKENDS[backend], {"redis": redis_url})


def task_source(case):
    """Defines `job`, given `app`."""
    template = IMPORTS + PLACEMENTS[case.placement].above + REGISTRATIONS[case.registration]
    return _fill(template, _pieces(case))


def library_name(case):
    return f"library_of_{case.module}"


def library_source(case):
    """The module that the task imports from another folder, if it has one."""
    template = PLACEMENTS[case.placement].elsewhere
    return template and _fill(IMPORTS + template, _pieces(case))


def _pieces(case):
    form, placement = FORMS[case.form], PLACEMENTS[case.placement]
    base = [f"base={placement.base}"] if placement.base else []
    return {
        "form": form.source,
        "handler": HANDLERS[case.handler].source,
        "guarded": placement.guarded,
        "body": ("" if form.on_every_attempt else LATER_ATTEMPTS) + placement.body,
        "decorator": placement.decorator,
        "base": placement.base or "Task",
        "arguments": ", ".join(["bind=True", *base, *form.options]),
        "attributes": "\n".join(form.options),
        "library": library_name(case),
    }


def _fill(template, pieces):
    """A $name alone on its line is a block: it takes that indentation, and holds other $names."""

    def block(match):
        return textwrap.indent(_fill(pieces[match[2]], pieces), match[1])

    text = re.sub(r"(?m)^( *)\$(\w+)$", block, template)
    text = re.sub(r"\$(\w+)", lambda match: pieces[match[1]], text)
    return re.sub(r"\n+", "\n", text)
