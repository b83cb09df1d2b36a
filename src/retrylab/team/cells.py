"""The parts of a lesson's notebook."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from retrylab.learner.chapter import EXERCISE, prose_of

SOLUTION = re.compile(r"<summary>\s*Solution\s*</summary>.*?^```\w*\s*?\n(.*?)^```", re.S | re.M)
HINT = re.compile(r"<summary>\s*Hint\b")


def named(cell: Any) -> str:
    """Describe a cell by its first line, as the subject of a sentence."""
    first = cell["source"].strip().partition("\n")[0]
    return f"The cell that begins `{first[:60]}`"


def answering_cells(cells: list[Any], index: int) -> list[Any]:
    """List the code cells between a question and the next prose."""
    return list(itertools.takewhile(lambda c: c["cell_type"] == "code", cells[index + 1 :]))


def output_text(outputs: Iterable[Any]) -> str:
    return "\n".join(
        f"{out['ename']}: {out['evalue']}"
        if out["output_type"] == "error"
        else "".join(out.get("text") or out.get("data", {}).get("text/plain", ""))
        for out in outputs
    )


def answer_to(cells: list[Any], index: int) -> str:
    return output_text(out for cell in answering_cells(cells, index) for out in cell["outputs"])


def magic_body(cell: Any) -> str:
    return str(cell["source"].lstrip().partition("\n")[2])


def folds_after(cells: list[Any], index: int) -> str:
    """Join the prose between an exercise and the next, which holds its hints and solution."""
    until_next = itertools.takewhile(lambda c: not EXERCISE.match(c["source"]), cells[index + 1 :])
    return prose_of(until_next)


def shown_solution(cells: list[Any], index: int) -> str | None:
    found = SOLUTION.search(folds_after(cells, index))
    return found[1] if found else None
