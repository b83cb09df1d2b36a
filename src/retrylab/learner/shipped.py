"""The lessons and Docker files that come with the course."""

import re
from dataclasses import dataclass
from pathlib import Path

import nbformat

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries these files inside the package. A checkout has them at its top.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
NOTEBOOKS = SHIPPED / "notebooks"


@dataclass(frozen=True)
class Lesson:
    path: Path
    title: str
    exercises: tuple[str, ...]


def read_lessons(folder: Path = NOTEBOOKS) -> list[Lesson]:
    """The lessons, in the order of the course."""
    return [_read_lesson(path) for path in sorted(folder.glob("[0-9]*.ipynb"))]


def _read_lesson(path: Path) -> Lesson:
    cells = nbformat.read(path, as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    heading = re.search(r"^# (.+)", prose, re.MULTILINE)
    exercises = dict.fromkeys(
        magic[1]
        for cell in cells
        if cell.cell_type == "code" and (magic := re.match(r"%%exercise +(\S+)", cell.source))
    )
    return Lesson(path, heading[1].strip() if heading else path.stem, tuple(exercises))
