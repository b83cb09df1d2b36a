"""Assemble the code that explorers show."""

import re
import textwrap

_NAMES = {
    "contextlib": "suppress",
    "celery.exceptions": "Ignore Reject Retry SoftTimeLimitExceeded TaskPredicate",
    "retrylab.crawler": "NotFound RateLimited SiteDown mark_failed mark_ok site",
}


def indented(code: str) -> str:
    return textwrap.indent(code, "    ")


def with_imports(code: str) -> str:
    """Add the imports that it needs, and no others to distract from it."""
    words = set(re.findall(r"\w+", code))
    lines = [
        f"from {module} import {', '.join(used)}\n"
        for module, names in _NAMES.items()
        if (used := [name for name in names.split() if name in words])
    ]
    return f"{''.join(lines)}\n{code}"
