"""The notebook of a lesson or of a reference page, and what can be read from it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from retrylab import course
from retrylab.course.model import Explorer, Lesson, Question
from retrylab.errors import LabError
from retrylab.grading.exercise import Exercise
from retrylab.learner.files import read_file
from retrylab.learner.shipped import NOTEBOOKS

QUESTION = re.compile(r"""^predict\(\s*["'](.+?)["']\s*\)""", re.MULTILINE)
EXPLORER = re.compile(r"""^explore\(\s*["'](.+?)["']\s*\)""", re.MULTILINE)
EXERCISE = re.compile(r"\A\s*%%exercise +(\S+)")
# How a cell names each kind of thing in its lesson's module.
KINDS: dict[type, re.Pattern[str]] = {Question: QUESTION, Explorer: EXPLORER, Exercise: EXERCISE}


@dataclass(frozen=True)
class Chapter:
    path: Path
    title: str
    questions: tuple[str, ...]
    exercises: tuple[str, ...]
    modules: Path  # where a module of the team's own would be

    @property
    def slug(self) -> str:
        return slug_of(self.path)

    @property
    def number(self) -> str:
        """The digits that begin its file's name. A team's own lesson may have none."""
        return self.path.stem.removesuffix(self.slug).rstrip("-")

    @property
    def module(self) -> Path:
        return self.modules / f"{self.slug.replace('-', '_')}.py"

    @property
    def lesson(self) -> Lesson:
        found = course.defined(self.slug, Lesson, self.modules).get(f"{self.slug}/lesson")
        if not found:
            raise LabError(
                f"modules/{self.module.name} needs a line such as `lesson = Lesson(minutes=15)`."
            )
        return found

    @cached_property
    def references(self) -> list["Chapter"]:
        """Our reference pages for this lesson: `django-results.ipynb` is one for `django`."""
        if self.module.is_file():  # a team's own lesson, whatever its name
            return []
        paths = sorted(NOTEBOOKS.glob(f"{self.slug}-*.ipynb"))
        return [read_chapter(path, self.modules) for path in paths]

    @property
    def pages(self) -> list["Chapter"]:
        return [self, *self.references]


def next_lesson(lessons: list[Chapter], solved: set[str]) -> Chapter | None:
    return next((lesson for lesson in lessons if not solved.issuperset(lesson.exercises)), None)


def slug_of(notebook: Path) -> str:
    return re.sub(r"^\d+-", "", notebook.stem)


def read_chapter(path: Path, modules: Path) -> Chapter:
    cells = read_notebook(path)["cells"]
    heading = re.search(r"^# (.+)", prose_of(cells), re.MULTILINE)
    title = heading[1].strip() if heading else path.stem
    questions, exercises = (tuple(uses(cells, kind)) for kind in (QUESTION, EXERCISE))
    return Chapter(path, title, questions, exercises, modules)


def prose_of(cells: Iterable[Any]) -> str:
    return "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")


def uses(cells: list[Any], kind: re.Pattern[str]) -> dict[str, int]:
    """Map each name that `kind` finds in a code cell to the index of that cell."""
    return {
        name.replace("_", "-"): index
        for index, cell in enumerate(cells)
        if cell["cell_type"] == "code"
        for name in kind.findall(cell["source"])
    }


def read_notebook(path: Path) -> Any:
    # As plain JSON, because importing nbformat would add seconds to every command.
    try:
        notebook = json.loads(read_file(path))
        for cell in notebook["cells"]:
            cell.update(source="".join(cell["source"]), cell_type=cell["cell_type"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LabError(
            f"{path} is not a notebook that Jupyter could open ({error}); if a merge has damaged "
            "it, restore it."
        ) from error
    return notebook
