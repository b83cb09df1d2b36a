"""Run notebooks on a real worker and store their outputs: `make record`, or name some."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat

from retrylab.errors import LabError
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.team.check import run_and_judge
from retrylab.team.recording import keep_unchanged
from retrylab.team.repairs import Answer, answers
from retrylab.team.review import reviews

REPAIRS = NOTEBOOKS.with_name("repairs")


def right_attempts(notebook: nbformat.NotebookNode) -> list[Answer]:
    """A review says that these pass in every situation, and its cell runs only the one it draws."""
    chosen = reviews(answers(notebook.cells, REPAIRS), REPAIRS).values()
    return [each.answer for attempts in chosen for each in attempts if each.answer.passes]


def record(path: Path) -> Path:
    stored = nbformat.read(path, as_version=4)
    try:
        fresh, judged = run_and_judge(stored, path.parent, dict.fromkeys(right_attempts(stored)))
    except LabError as error:
        raise SystemExit(f"{path.name}: {error}") from error
    if problems := [found["problem"] for found in judged.values() if found["problem"]]:
        raise SystemExit(f"{path.name}: {' '.join(problems)}")
    keep_unchanged(stored, fresh)
    nbformat.write(fresh, path)
    return path


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]] or sorted(NOTEBOOKS.glob("*.ipynb"))
    with ProcessPoolExecutor(2) as pool:
        for recorded in pool.map(record, paths):
            print("recorded", recorded.name)
