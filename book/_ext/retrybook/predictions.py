"""The predictions that book/predictions.toml takes out of their lessons, to be asked alone."""

import ast
import re
import textwrap
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sphinx.errors import ExtensionError

from retrylab import course
from retrylab.course.model import Question
from retrylab.learner.chapter import QUESTION, read_notebook, slug_of, uses
from retrylab.learner.shipped import NOTEBOOKS

PREDICTIONS = Path(__file__).parents[2] / "predictions.toml"
MAGIC = re.compile(r"^%.*", re.MULTILINE)
# A lesson's comments speak of the cells around them.
COMMENT = re.compile(r"  # .*")


@dataclass(frozen=True)
class Prediction:
    """One of our questions, with all that a reader needs to answer it outside its lesson."""

    name: str
    notebook: Path
    question: Question
    given: str
    code: str
    outputs: list[Any]  # of the cell that answers it
    why: str = ""
    topic: str = ""
    stands_for: Sequence[str] = ()


def example() -> Prediction:
    return read_prediction(**_chosen()["example"])


def quiz() -> list[Prediction]:
    return [read_prediction(**table) for table in _chosen()["quiz"]]


def _chosen() -> dict[str, Any]:
    return tomllib.loads(PREDICTIONS.read_text(encoding="utf-8"))


def read_prediction(name: str, code: list[str], **texts: Any) -> Prediction:
    notebooks = {slug_of(path): path for path in NOTEBOOKS.glob("*.ipynb")}
    slug = name.partition("/")[0]
    for lesson in (slug, *texts.get("stands_for", ())):
        if lesson not in notebooks:
            raise _gone(name, f"there is no lesson {lesson!r}")
    path = notebooks[slug]
    cells = read_notebook(path)["cells"]
    if name not in (places := uses(cells, QUESTION)):
        raise _gone(name, f"{path.name} does not ask that. It asks {', '.join(places)}")
    cells = [cell for cell in cells[: places[name] + 2] if cell["cell_type"] == "code"]
    tasks: list[str] = []
    calls: list[str] = []
    for text in code:
        for source in (cell["source"] for cell in reversed(cells)):
            if statement := _statement(text, source):
                (tasks if source.startswith("%%worker") else calls).append(statement)
                break
        else:
            raise _gone(name, f"its code in {path.name} has no {text!r}")
    listing = "\n\n".join([*tasks, "\n".join(calls)]).strip()
    question = course.find(name, Question)
    return Prediction(name, path, question, code=listing, outputs=cells[-1]["outputs"], **texts)


def _statement(text: str, cell: str) -> str:
    """Return the cell's shortest statement that holds the text, with its decorators, or ""."""
    source = COMMENT.sub("", MAGIC.sub("", cell))
    lines, statements = source.splitlines(), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.stmt):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            statements.append(textwrap.dedent("\n".join(lines[first - 1 : node.end_lineno])))
    return min((each for each in statements if text in each), key=len, default="")


def _gone(name: str, cause: str) -> ExtensionError:
    return ExtensionError(f"book/predictions.toml names {name!r}, but {cause}.")
