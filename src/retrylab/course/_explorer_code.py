"""Assemble the code that explorers show."""

import re
import textwrap

from retrylab.course._site import URL

GUARD = "except TaskPredicate:\n    raise\n"
GIVE_UP = 'except Exception:\n    mark_failed(url)\n    return "gave up"\n'
FETCH_AND_MARK = 'site.get(url)\nmark_ok(url)\nreturn "done"\n'

_NAMES = {
    "contextlib": "suppress",
    "celery.exceptions": "Ignore Reject Retry SoftTimeLimitExceeded TaskPredicate",
    "retrylab.crawler": "NotFound RateLimited SiteDown mark_failed mark_ok site",
}


def indented(code: str) -> str:
    return textwrap.indent(code, "    ")


def task_code(head: str, body: str, handlers: str = "") -> str:
    """Return a cell with one task. Any `except` clauses in `handlers` cover its whole body."""
    if handlers:
        body = f"try:\n{indented(body)}{handlers}"
    return with_imports(f"{head}\n{indented(body)}")


def fetch_once(*answers: str) -> str:
    """Return a caller that sends `fetch` for a page that answers like this."""
    script = ", ".join(f'"{answer}"' for answer in answers)
    return f'url = "{URL}"\nsite.script(url, {script})\nfetch.delay(url)\n'


def with_imports(code: str) -> str:
    """Add the imports that the code needs, and no others to distract from it."""
    words = set(re.findall(r"\w+", code))
    lines = [
        f"from {module} import {', '.join(used)}\n"
        for module, names in _NAMES.items()
        if (used := [name for name in names.split() if name in words])
    ]
    return f"{''.join(lines)}\n{code}"
