"""Run a lesson on someone's JupyterLab, and hold its text to the stored outputs."""

from pathlib import Path

import nbformat
from _jupyter import CellFailed, Jupyter, text_of

from retrylab.team.recording import masked

ROOT = Path(__file__).resolve().parents[1]
LESSON = ROOT / "notebooks" / "05-swallowed-retry.ipynb"


def run_lesson(jupyter: Jupyter, lesson: Path = LESSON) -> None:
    """Raises CellFailed at the first cell that differs."""
    jupyter.call("GET", f"contents/{lesson.name}")
    kernel = jupyter.open_notebook(lesson.name)
    for cell in nbformat.read(lesson, as_version=4).cells:
        if cell.cell_type != "code":
            continue
        try:
            shown = kernel.run(cell.source)
        except CellFailed as error:
            if any(
                str(error) == f"{out.get('ename')}: {out.get('evalue')}" for out in cell.outputs
            ):
                continue
            raise
        if _words(shown) != _words("".join(map(text_of, cell.outputs))):
            raise CellFailed(f"{cell.source}\n-- differs from its stored output:\n{shown}")


def _words(text: str) -> list[str]:
    return masked(text).split()
