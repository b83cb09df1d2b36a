"""Read the lessons as tests need them. Narrow a run with `-k`, as in `-k swallowed`."""

import importlib
import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nbformat

from retrylab.learner.syllabus import read_syllabus

ROOT = Path(__file__).parent.parent
COURSE = read_syllabus()


@dataclass
class Notebook:
    path: Path

    @property
    def slug(self):
        return self.path.stem.partition("-")[2]

    @cached_property
    def cells(self):
        return nbformat.read(self.path, as_version=4).cells

    @property
    def code_cells(self):
        return [cell for cell in self.cells if cell.cell_type == "code"]

    @property
    def module(self):
        return importlib.import_module(f"retrylab.course.{self.slug.replace('-', '_')}")

    @property
    def needs_celery(self):
        said = re.search(r"This lesson needs Celery (\d+\.\d+) or newer\.", self.cells[0].source)
        return said and said[1]

    def uses(self, pattern):
        """Each name that a code cell gives to `predict`, `explore` or `%%exercise`, by index."""
        return {
            match[1]: index
            for index, cell in enumerate(self.cells)
            if cell.cell_type == "code" and (match := re.search(pattern, cell.source, re.MULTILINE))
        }


QUESTION = r'^predict\("(.+)"\)'
EXPLORER = r'^explore\("(.+)"\)'
EXERCISE = r"\A%%exercise (\S+)"

NOTEBOOKS = [Notebook(path) for path in sorted((ROOT / "notebooks").glob("*.ipynb"))]


def every(pattern):
    """Each such name in the course, with its notebook and the index of its cell."""
    return {
        name: (notebook, index)
        for notebook in NOTEBOOKS
        for name, index in notebook.uses(pattern).items()
    }


def output_text(outputs):
    return "\n".join(
        out.get("text")
        or out.get("data", {}).get("text/plain")
        or (f"{out.ename}: {out.evalue}" if out.output_type == "error" else "")
        for out in outputs
    )


def answering_cells(notebook, index):
    """The code cells between a question and the next prose."""
    after = notebook.cells[index + 1 :]
    return list(itertools.takewhile(lambda cell: cell.cell_type == "code", after))


def answer_to(notebook, index):
    return output_text(out for cell in answering_cells(notebook, index) for out in cell.outputs)


def magic_body(cell):
    return cell.source.partition("\n")[2]


def shown_solution(notebook, index):
    folded = "".join(cell.source for cell in notebook.cells[index + 1 :])
    return re.search(r"<summary>Solution</summary>.*?```python\n(.*?)```", folded, re.DOTALL)[1]
