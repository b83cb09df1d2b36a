"""List all that a lesson still needs, in its own files and elsewhere."""

import re
import shutil
from dataclasses import replace

import pytest
from lessons import COURSE, NOTEBOOKS, ROOT, Notebook
from releases import released_fingerprints

from retrylab.learner.chapter import read_chapter
from retrylab.team import shape
from retrylab.team.repairs import RIGHT, STARTER, answers

RELEASED = {name for files in released_fingerprints().values() for name in files}


def missing(notebook, course):
    slugs = [lesson.slug for lesson in course.lessons]
    if notebook.slug not in slugs:
        yield f"Add {notebook.slug} to a part in course.toml."
        return
    place = slugs.index(notebook.slug)
    lesson, name = course.lessons[place], notebook.path.name
    if lesson.number != f"{place + 1:02}":
        yield f"course.toml has it as lesson {place + 1:02}, and its notebook is {name}."
    yield from list(shape.problems(lesson)) or shape.advice(lesson, course.repairs)
    yield from missing_repairs(notebook, lesson, course.repairs)
    rows = re.findall(r"^\| \[\d\d\]\(\.\./notebooks/([\w.-]+)", read("book/stacks.md"), re.M)
    if name not in rows:
        yield "Give it a row in book/stacks.md, with its case in tests/stack_cases.py."
    if name not in RELEASED and name not in read("CHANGELOG.md"):
        yield f"Link to notebooks/{name} from CHANGELOG.md."


def missing_repairs(notebook, lesson, repairs):
    for name in lesson.exercises:
        if not list((repairs / name).glob(RIGHT)):
            yield f"Add a {RIGHT} to repairs/{name}/, of another shape than the solution."
    for answer in answers(notebook.cells, repairs):
        if not (answer.passes or (answer.breaks and answer.situation)):
            file = STARTER if answer.name == "starter" else answer.name
            yield f"Begin repairs/{answer.exercise}/{file} with `Breaks:` and `Situation:` lines."


def read(name):
    return (ROOT / name).read_text()


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.slug)
def test_the_lesson_lacks_nothing(notebook):
    if findings := list(missing(notebook, COURSE)):
        pytest.fail("\n".join(findings), pytrace=False)


def test_any_count_of_lessons_in_the_readme_is_right():
    counts = re.findall(r"\b(\d+) (?:notebooks|lessons)\b", read("README.md"))
    assert set(counts) <= {str(len(NOTEBOOKS))}, "Correct the number of lessons in README.md."


def test_a_new_lesson_is_told_each_thing_that_it_lacks(tmp_path):
    first, second = COURSE.lessons[:2]
    notebook = Notebook(shutil.copy(second.path, tmp_path / f"99-{second.slug}.ipynb"))
    without = replace(COURSE, folder=tmp_path, parts=[replace(COURSE.parts[0], lessons=[first])])
    assert list(missing(notebook, without)) == [f"Add {second.slug} to a part in course.toml."]

    without.parts[0].lessons.append(read_chapter(notebook.path, tmp_path))
    said = "\n".join(missing(notebook, without))
    for place in ("as lesson 02", "wrong_", RIGHT, STARTER, "stacks", "CHANGELOG"):
        assert place in said
