"""What "Settings for production" says that each run gives."""

import re

from faults.deployment import PAGE

_OUTCOME = re.compile(r"\*+([^*|]+)\*+[. ]")
_TABLES = PAGE.partition("\n## Each line\n")[2].partition("\n## All the faults together\n")[0]

# The outcomes of each row, in order, by its first cell.
CLAIMS = {
    row.split(" | ")[0].strip("| ").replace("`", ""): tuple(outcomes)
    for row in _TABLES.splitlines()
    if row.startswith("|") and (outcomes := _OUTCOME.findall(row.partition(" | ")[2]))
}
