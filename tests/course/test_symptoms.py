"""Each symptom has the section that explains it: one that it names, or else the best match."""

import json

import pytest
from lessons import COURSE

from retrylab.course.model import Lesson
from retrylab.errors import LabError
from retrylab.learner.chapter import read_chapter
from retrylab.learner.symptoms import best_section, sections_of, symptoms_of
from retrylab.team import shape

CELLS = [
    "# Charged twice\n\nA customer was charged twice.",
    "## The task\n\n```python\n## Not a heading\n```\n\nIt charges a card, and then sends a mail.",
    "## Why\n\nA retry runs the whole task again.\n\n### See [`a_b`](x.md), _too_\n\n`Declined`",
    "## Why\n\n<details>\n\nA retry runs the whole task again, so a customer is charged twice."
    "\n\n</details>",
    "## Take away\n\nA retry runs the whole task again, so a customer is charged twice.",
]


@pytest.fixture
def lesson_with(tmp_path):
    def write(symptoms, cells=CELLS, name="charged-twice"):
        if symptoms:
            module = f"from retrylab import Lesson\nlesson = Lesson(minutes=5, {symptoms=})"
            (tmp_path / f"{name.replace('-', '_')}.py").write_text(module)
        notebook = {"cells": [{"cell_type": "markdown", "source": cell} for cell in cells]}
        (tmp_path / f"{name}.ipynb").write_text(json.dumps(notebook))
        return read_chapter(tmp_path / f"{name}.ipynb", tmp_path)

    return write


@pytest.mark.parametrize("chapter", COURSE.lessons, ids=lambda each: each.slug)
def test_each_of_our_symptoms_names_a_section_that_explains(chapter):
    assert all(isinstance(told, tuple) for told in chapter.lesson.symptoms.values())
    assert all(symptom.section.explains for symptom in symptoms_of(chapter))


def test_the_rule_mostly_agrees_with_the_sections_that_ours_name():
    agrees = [
        best_section(f"{symptom.text} {symptom.cause}", sections_of(symptom.section.page))
        == symptom.section
        for chapter in COURSE.lessons
        for symptom in symptoms_of(chapter)
    ]
    assert sum(agrees) / len(agrees) > 0.75, sum(agrees)


@pytest.mark.parametrize(
    ("told", "slug"),
    [
        ("A retry ran the whole task again.", "why"),
        ("The card was `Declined`.", "see-a_b-too"),
        (("A retry ran the whole task again.", "The task"), "the-task"),
        (["A retry.", "## The task"], "the-task"),
        (("A retry.", "#why-1"), "why-1"),
    ],
)
def test_a_symptom_gets_its_section(lesson_with, told, slug):
    [symptom] = symptoms_of(lesson_with({"A customer is charged twice": told}))
    assert symptom.section.slug == slug


def test_in_a_lesson_with_no_headings_a_symptom_has_no_section(lesson_with):
    [symptom] = symptoms_of(lesson_with({"Charged twice": "A retry."}, CELLS[:1]))
    assert (symptom.cause, symptom.section) == ("A retry.", None)


def test_check_reports_a_heading_that_the_lesson_lacks(lesson_with):
    problems = list(shape.problems(lesson_with({"Charged twice": ("A retry.", "Not a heading")})))
    assert problems[-1].startswith(
        "The symptom 'Charged twice' names the heading 'Not a heading', which charged-twice.ipynb "
        "does not have. Its `##` and `###` headings are: 'The task', 'Why', "
    )


def test_a_teams_copy_of_our_lesson_may_have_other_headings(lesson_with):
    cells = ["# Ours", "## Set-up", "## The cause\n\nA broad handler swallowed `Retry`."]
    symptoms = symptoms_of(lesson_with(None, cells, "05-swallowed-retry"))
    assert {symptom.section.heading for symptom in symptoms} == {"The cause"}


@pytest.mark.parametrize("told", [("A cause.",), ("A cause.", 2), ("A", "B", "C"), None])
def test_a_cause_of_another_shape_is_refused(told):
    with pytest.raises(LabError, match="`symptoms` must be a dict such as"):
        Lesson(minutes=5, symptoms={"Charged twice": told})
