"""What can be said of a lesson without running it. Each finding is a sentence."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from retrylab import course
from retrylab.course.model import Question
from retrylab.errors import LabError
from retrylab.grading.exercise import Exercise
from retrylab.learner.chapter import (
    EXERCISE,
    KINDS,
    QUESTION,
    Chapter,
    prose_of,
    read_notebook,
    uses,
)
from retrylab.learner.contents import files_in
from retrylab.learner.links import CODE
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.symptoms import symptoms_of
from retrylab.team.cells import HINT, answer_to, folds_after, named, output_text, shown_solution
from retrylab.team.repairs import WRONG

HINTS, WRONG_REPAIRS = 2, 3
MARKDOWN_LINK = re.compile(
    r"(?P<picture>!?)\[(?P<text>[^\[\]]*)\]\((?P<target><[^>]+>|[^)\s]+)[^)]*\)"
)
HTML_PICTURE = re.compile(r"""<img\b[^>]*\bsrc=["'](?![\w+]+:)([^"']+)""")
# Only the Markdown form is adapted to an edition, a copy and a site.
OTHER_LINK = re.compile(
    r"""(?:<a\b[^>]*\bhref=["']|^\[[^\]^]+\]: +)(?![\w+]+:)([^"'\s]+)""", re.MULTILINE
)


def problems(chapter: Chapter) -> Iterator[str]:
    cells = read_notebook(chapter.path)["cells"]
    if not (cells and cells[0]["cell_type"] == "markdown" and cells[0]["source"].startswith("# ")):
        yield "Its first cell must be Markdown that begins with the title, as in `# Our incident`."
    if not any(re.search(r"^%load_ext +retrylab", cell["source"], re.M) for cell in cells):
        yield "Its first code cell needs the line `%load_ext retrylab`."
    for cell in cells:
        magic = re.search(r"^%%\w+", cell["source"], re.M) if cell["cell_type"] == "code" else None
        if magic and not cell["source"].lstrip().startswith("%%"):
            yield f"{named(cell)} must have `{magic[0]}` as its very first line."
    yield from _dead_links(chapter, cells)
    try:
        symptoms_of(chapter)
    except LabError as error:
        yield str(error)
        return
    for kind, pattern in KINDS.items():
        for name, index in uses(cells, pattern).items():
            if not name.startswith(f"{chapter.slug}/"):
                yield f"A cell names {name}, where this lesson's names begin `{chapter.slug}/`."
                continue
            try:
                found: object = course.find(name, kind, chapter.modules)
            except LabError as error:
                yield str(error)
            else:
                if isinstance(found, Question):
                    yield from _misquoted(name, found, cells, index)
            if kind is Exercise and shown_solution(cells, index) is None:
                yield (
                    f"The exercise {name} has no solution. After it, add a Markdown cell with "
                    "`<details><summary>Solution</summary>`, a block of Python, and `</details>`."
                )


def _misquoted(name: str, question: Question, cells: list[Any], index: int) -> Iterator[str]:
    code = [cell for cell in cells[:index] if cell["cell_type"] == "code"]
    shown = "\n".join(f"{cell['source']}\n{output_text(cell.get('outputs', []))}" for cell in code)
    shown += "".join(f"\n{cell['source']}" for cell in cells[index + 1 : index + 2])
    for line in map(str.strip, question.code.splitlines()):
        if line != "..." and line not in shown:
            yield (
                f"The `code` of {name} has the line `{line}`, which is in no cell before it, "
                "nor in the cell that answers it."
            )


def _dead_links(chapter: Chapter, cells: list[Any]) -> Iterator[str]:
    prose, given = CODE.sub("", prose_of(cells)), files_in(chapter.path.parent)
    for link in OTHER_LINK.findall(prose):
        yield f"Write the link to {link} as `[its text]({link})`, so that it works on the site too."
    targets = [link["target"].strip("<>") for link in MARKDOWN_LINK.finditer(prose)]
    for target in [*targets, *HTML_PICTURE.findall(prose)]:
        if not (link := target.partition("#")[0]) or re.match(r"[\w+]+:", link):
            continue
        name = os.path.normpath(unquote(link))
        file = chapter.path.parent / name
        beside = file in given or (file.suffix == ".ipynb" and "/" not in name and file.is_file())
        ours = re.fullmatch(r"[^/]+\.ipynb|\.\./book/[^/]+\.md", name)
        if not (beside or (ours and (NOTEBOOKS / name).is_file())):
            yield (
                f"The link to {link} leads to nothing that learners get. Link to a file in "
                "notebooks/, to a lesson such as 05-swallowed-retry.ipynb, to a page such as "
                "../book/glossary.md, or to a URL."
            )


def wrong_answers(chapter: Chapter, cells: list[Any]) -> Iterator[str]:
    """Report each question whose right choice is not the one that the outputs in `cells` show."""
    for name, index in uses(cells, QUESTION).items():
        if not (answer := answer_to(cells, index)):
            yield f"Nothing answers {name}: put a code cell with an output straight after it."
            continue
        for choice in course.find(name, Question, chapter.modules).choices:
            if choice.right and not re.search(choice.shows, answer):
                yield (
                    f"The run does not bear out the right choice of {name}: `{choice.shows}` is "
                    f"not in its output, which ends `{answer.strip().splitlines()[-1][-100:]}`."
                )
            elif not choice.right and re.search(choice.shows, answer):
                yield (
                    f"The run bears out a wrong choice of {name}, {choice.text!r}: its output "
                    f"matches `{choice.shows}`."
                )


def advice(chapter: Chapter, repairs: Path) -> Iterator[str]:
    """Report where a lesson that works falls short of what ours must have."""
    cells = read_notebook(chapter.path)["cells"]
    if not chapter.questions:
        yield "It asks for no prediction. Our lessons each have a `predict(...)` cell."
    if not chapter.exercises:
        yield "It has no `%%exercise` cell, so `retrylab progress` cannot count it."
    everywhere = [cell for page in chapter.pages for cell in read_notebook(page.path)["cells"]]
    for kind, pattern in KINDS.items():
        for name in course.defined(chapter.slug, kind, chapter.modules):
            if name not in uses(everywhere, pattern):
                yield f"No cell uses the {kind.__name__.lower()} {name}."
    for name, index in uses(cells, EXERCISE).items():
        if (hints := len(HINT.findall(folds_after(cells, index)))) < HINTS:
            yield f"{name} has {hints} of the {HINTS} hints that our exercises have."
        if (wrong := len(list((repairs / name).glob(WRONG)))) < WRONG_REPAIRS:
            yield (
                f"{name} has {wrong} of the {WRONG_REPAIRS} wrong repairs that our graders are "
                f"tested with. Put tempting answers in {repairs.name}/{name}/{WRONG}."
            )
