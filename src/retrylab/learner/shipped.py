"""The lessons and Docker files that come with the course."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def read_notebook(path: Path) -> Any:
    # As plain JSON, because importing nbformat would add seconds to every command.
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return notebook


def _read_lesson(path: Path) -> Lesson:
    cells = read_notebook(path)["cells"]
    prose = "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")
    code = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
    heading = re.search(r"^# (.+)", prose, re.MULTILINE)
    exercises = dict.fromkeys(
        magic[1] for source in code if (magic := re.match(r"%%exercise +(\S+)", source))
    )
    return Lesson(path, heading[1].strip() if heading else path.stem, tuple(exercises))
