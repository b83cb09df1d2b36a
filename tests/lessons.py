"""Read the lessons as tests need them. Narrow a run with `-k`, as in `-k swallowed`."""

import importlib
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nbformat

from retrylab.learner import chapter
from retrylab.learner.syllabus import read_syllabus
from retrylab.team.cells import shown_solution

ROOT = Path(__file__).parent.parent
COURSE = read_syllabus()


@dataclass
class Notebook:
    path: Path

    @property
    def slug(self):
        return chapter.slug_of(self.path)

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
        said = re.search(r"This \w+ needs Celery (\d+\.\d+) or newer\.", self.cells[0].source)
        return said and said[1]

    def uses(self, kind):
        return chapter.uses(self.cells, kind)


NOTEBOOKS = [Notebook(path) for path in sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))]
REFERENCES = [Notebook(page.path) for page in COURSE.references]
ALL_NOTEBOOKS = [*NOTEBOOKS, *REFERENCES]


def copy_of_lessons(folder):
    """Copy `notebooks/` without its databases, which other tests make and delete meanwhile."""
    transient = shutil.ignore_patterns(".*", "__pycache__")
    return shutil.copytree(ROOT / "notebooks", folder, ignore=transient)


def every(pattern):
    """Each such name in the course, with its notebook and the index of its cell."""
    return {
        name: (notebook, index)
        for notebook in ALL_NOTEBOOKS
        for name, index in notebook.uses(pattern).items()
    }


def solution_of(exercise):
    notebook, index = every(chapter.EXERCISE)[exercise]
    return shown_solution(notebook.cells, index)
