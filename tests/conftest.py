from collections import Counter

import pytest
from needs import NOT_TESTED

pytest.register_assert_rewrite("terminals")


# Here, because xdist's main process loads no conftest.py below this one.
def pytest_terminal_summary(terminalreporter):
    reasons = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    missing = Counter(reason.partition(NOT_TESTED)[2] for reason in reasons if NOT_TESTED in reason)
    for why, count in missing.items():
        terminalreporter.section(f"{NOT_TESTED}{count} skipped", "!", yellow=True, bold=True)
        terminalreporter.line(why)
