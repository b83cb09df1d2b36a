import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from retrylab.errors import LabError
from retrylab.learner.report import progress_report
from retrylab.learner.state import choose_folder
from retrylab.learner.syllabus import read_syllabus
from retrylab.learner.working_copy import refresh, update_copy


def add_missing(folder, course):
    return [folder / name for name in update_copy(folder, course).added]


def write_lesson(path, title, *exercises):
    spoiler = new_output("stream", text="the answer")
    cells = [
        new_code_cell("# A comment, not a title", execution_count=1, outputs=[spoiler]),
        new_markdown_cell(f"# {title}\n\n%%exercise only/prose"),
        *(new_code_cell(f"%%exercise {name}\npass") for name in exercises),
    ]
    nbformat.write(new_notebook(cells=cells), path)


def course_of(folder, *lessons):
    (folder / "modules").mkdir(exist_ok=True)
    for name in lessons:
        (folder / f"modules/{name}.py").touch()
    parts = f"[[parts]]\ntitle = 'All'\nlessons = {list(lessons)}"
    (folder / "course.toml").write_text(f"title = 'Small'\n{parts}")
    return read_syllabus(folder)


@pytest.fixture
def course(tmp_path):
    notebooks = tmp_path / "course/notebooks"
    for name in ("helpers/tasks.py", "helpers/__pycache__/tasks.pyc", ".ipynb_checkpoints/old"):
        (notebooks / name).parent.mkdir(parents=True, exist_ok=True)
        (notebooks / name).write_text("original")
    write_lesson(notebooks / "01-first.ipynb", "First", "first/a")
    write_lesson(notebooks / "02-second.ipynb", "Second", "second/a", "second/b")
    return course_of(notebooks.parent, "first", "second")


@pytest.fixture
def copy(tmp_path, course):
    add_missing(tmp_path / "my lessons", course)
    return tmp_path / "my lessons"


def test_the_copy_has_lessons_and_their_files_but_no_caches(tmp_path, course):
    added = add_missing(tmp_path / "copy", course)
    names = [path.relative_to(tmp_path / "copy").as_posix() for path in added]
    assert [name for name in names if not name.endswith(".md")] == [
        *("01-first.ipynb", "02-second.ipynb", "helpers/tasks.py")
    ]
    assert added[-1].read_text() == "original"


def test_the_copy_spoils_no_prediction(copy):
    notebook = nbformat.read(copy / "01-first.ipynb", as_version=4)
    nbformat.validate(notebook)
    cell = notebook.cells[0]
    assert (cell.source, cell.outputs) == ("# A comment, not a title", [])
    assert cell.execution_count is None


def test_every_link_in_the_real_lessons_works_in_the_copy(tmp_path):
    added = add_missing(tmp_path, read_syllabus())
    targets = {
        (path.parent / link).resolve()
        for path in added
        if path.suffix in (".ipynb", ".md")
        for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb))", path.read_text())
    }
    assert tmp_path / "book/glossary.md" in targets
    assert targets <= set(added)


def test_an_upgrade_adds_lessons_and_overwrites_nothing(copy, course):
    edited = [copy / "01-first.ipynb", copy / "helpers/tasks.py"]
    for path in edited:
        path.write_text("mine")
    write_lesson(course.notebooks / "01-first.ipynb", "First, rewritten")
    write_lesson(course.notebooks / "03-third.ipynb", "Third")
    course = course_of(course.folder, "first", "second", "third")
    assert add_missing(copy, course) == [copy / "03-third.ipynb"]
    assert [path.read_text() for path in edited] == ["mine", "mine"]


@pytest.mark.parametrize("name", ["1", "01", "first", "01-first", "my lessons/01-first.ipynb"])
def test_a_fresh_copy_keeps_every_old_one(copy, course, name):
    lesson = copy / "01-first.ipynb"
    pristine = lesson.read_bytes()
    kept = []
    for edit in ("one try", "another"):
        lesson.write_text(edit)
        kept.append(refresh(copy, name, course).updated[lesson.name])
    assert lesson.read_bytes() == pristine
    assert [path.read_text() for path in kept] == ["one try", "another"]


def test_a_file_can_be_named_from_its_own_folder(copy, course, monkeypatch):
    (copy / "helpers/tasks.py").write_text("mine")
    monkeypatch.chdir(copy / "helpers")
    kept = refresh(copy, "tasks.py", course).updated["helpers/tasks.py"]
    assert (copy / "helpers/tasks.py").read_text() == "original"
    assert kept.read_text() == "mine"


def test_an_unknown_lesson_gets_the_list(copy, course):
    with pytest.raises(LabError, match=r"no lesson or file '9'.*01-first, 02-second"):
        refresh(copy, "9", course)


def test_a_file_in_the_way_is_kept(tmp_path, course):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(LabError, match="Cannot put the lessons"):
        add_missing(tmp_path / "taken", course)
    assert (tmp_path / "taken").read_text() == "mine"


def test_the_originals_are_no_place_to_work(course):
    with pytest.raises(LabError, match="originals"):
        add_missing(course.notebooks / "mine", course)


def test_inside_a_copy_no_second_one_is_made(copy, monkeypatch):
    monkeypatch.chdir(copy / "helpers")
    assert choose_folder(None) == copy


def test_the_report_names_what_is_solved_and_what_comes_next(course):
    report = progress_report(course.routes[-1], {"first/a", "second/a", "removed/a"})
    assert report.splitlines() == [
        "[x] 1/1  01  First",
        "[ ] 1/2  02  Second",
        "",
        "Solved 2 of 3 exercises.",
        "Next: 02-second.ipynb (second/b)",
    ]


def test_the_report_ends_with_the_course(course):
    report = progress_report(course.routes[-1], {"first/a", "second/a", "second/b"})
    assert "Solved 3 of 3 exercises.\nThat is the whole course." in report
