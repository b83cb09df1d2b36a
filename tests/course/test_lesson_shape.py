"""What every lesson must have, and what would let a stored output escape nbval."""

import re
import subprocess
import sys

import pytest
from lessons import ALL_NOTEBOOKS, COURSE, NOTEBOOKS, REFERENCES, ROOT, Notebook

from retrylab.learner.chapter import EXERCISE, QUESTION
from retrylab.learner.symptoms import symptoms_of
from retrylab.team.cells import magic_body, output_text


def each_of(notebooks):
    return pytest.mark.parametrize("notebook", notebooks, ids=lambda notebook: notebook.slug)


def lesson_of(notebook):
    return next(each for each in COURSE.lessons if notebook.path in [p.path for p in each.pages])


@each_of(NOTEBOOKS)
def test_it_has_notes_for_the_facilitator(notebook):
    for note in ("show_live", "wrong_predictions", "discuss", "cut_when_late"):
        assert getattr(notebook.module.lesson, note), f"Give its Lesson a `{note}`."


@each_of(NOTEBOOKS)
def test_it_opens_with_its_minutes_and_a_link_to_celerys_docs(notebook):
    line = notebook.cells[0].source.split("\n\n")[1]
    assert line.startswith(f"*About {notebook.module.lesson.minutes} minutes. In Celery's docs: ")
    assert "](https://docs.celeryq.dev/en/stable/" in line


@each_of(ALL_NOTEBOOKS)
def test_a_release_that_it_needs_is_both_said_and_checked_at_its_start(notebook):
    checked = re.search(r'^needs_celery\("(.+)"\)', notebook.code_cells[0].source, re.MULTILINE)
    assert (checked and checked[1]) == notebook.needs_celery


@each_of(ALL_NOTEBOOKS)
def test_no_cell_is_exempt_from_nbval(notebook):
    for cell in notebook.code_cells:
        tags = cell.metadata.get("tags", [])
        assert cell.execution_count, "nbval passes a cell that was never run: `make record`"
        assert not re.search("NBVAL|PYTEST_VALIDATE", cell.source)
        assert not [tag for tag in tags if tag.startswith("nbval")]
        raised = any(output.output_type == "error" for output in cell.outputs)
        assert raised == ("raises-exception" in tags)
        for output in cell.outputs:
            assert set(output.get("data", ())) <= {"text/plain", "text/html"}


@each_of(ALL_NOTEBOOKS)
def test_no_output_shows_the_skip_of_a_wait_that_a_busy_machine_would_sit_through(notebook):
    waits = re.findall(r"skips the ([\d.]+) s", notebook.path.read_text())
    assert [wait for wait in waits if float(wait) < 10] == []


@each_of(ALL_NOTEBOOKS)
def test_every_get_has_a_timeout(notebook):
    for cell in notebook.code_cells:
        for line in cell.source.splitlines():
            assert not re.search(r"\.get\((propagate=\w+)?\)", line.partition("#")[0]), line


@each_of(ALL_NOTEBOOKS)
def test_it_names_no_folder_of_the_machine_that_recorded_it(notebook):
    text = notebook.path.read_text()
    assert "site-packages" not in text
    assert f"{ROOT}/notebooks" not in text


@each_of(NOTEBOOKS)
def test_the_texts_that_its_symptoms_quote_are_in_it(notebook):
    for symptom in symptoms_of(lesson_of(notebook)):
        page = Notebook(symptom.section.page.path)
        outputs = output_text(output for cell in page.code_cells for output in cell.outputs)
        text = outputs + "\n".join(cell.source for cell in page.cells)
        for quoted in re.findall("`(.+?)`", symptom.text):
            assert quoted in text


@each_of(ALL_NOTEBOOKS)
def test_its_magic_cells_pass_ruff(notebook, tmp_path):
    for index, cell in enumerate(notebook.code_cells):
        if cell.source.startswith(("%%worker", "%%exercise")):
            (tmp_path / f"cell_{index}.py").write_text(magic_body(cell) + "\n")
    # A cell imports for the plain cells after it, and a bare `except:` is a fault on show.
    rules = ["--select=E,F,W", "--ignore=F401,E722", "--line-length=100"]
    provided = "--config=builtins=['app', 'redis_client']"
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", *rules, provided]
    ruff = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert ruff.returncode == 0, ruff.stdout


@each_of(REFERENCES)
def test_a_reference_page_and_its_lesson_link_to_each_other_and_it_asks_nothing(notebook):
    lesson = lesson_of(notebook)
    byline = notebook.cells[0].source.split("\n\n")[1]
    assert byline == f"*A reference page for [{lesson.title}]({lesson.path.name}).*"
    assert f"]({notebook.path.name}" in lesson.path.read_text()
    assert not notebook.uses(QUESTION) | notebook.uses(EXERCISE)


def test_every_notebook_is_a_lesson_or_is_named_after_one():
    assert set(ROOT.glob("notebooks/*.ipynb")) == {notebook.path for notebook in ALL_NOTEBOOKS}
