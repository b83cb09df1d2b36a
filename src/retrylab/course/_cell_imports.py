"""Give generated code the imports that it needs, and no others to distract from it."""

import re

_NAMES = {
    "contextlib": "suppress",
    "celery.exceptions": "Ignore Reject Retry SoftTimeLimitExceeded TaskPredicate",
    "retrylab.crawler": "NotFound RateLimited SiteDown mark_failed mark_ok site",
}


def with_imports(code: str) -> str:
    words = set(re.findall(r"\w+", code))
    lines = [
        f"from {module} import {', '.join(used)}\n"
        for module, names in _NAMES.items()
        if (used := [name for name in names.split() if name in words])
    ]
    return f"{''.join(lines)}\n{code}"
