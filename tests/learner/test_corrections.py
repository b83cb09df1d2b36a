"""An upgrade reaches a copy, and loses nothing of the learner's."""

import codecs
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from _jupyter import running
from lessons import COURSE, ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from releases import VERSIONS, released_fingerprints, unpack

from retrylab.cli import main
from retrylab.learner import manifest
from retrylab.learner.contents import course_contents
from retrylab.learner.fingerprint import fingerprints
from retrylab.learner.manifest import RELEASES, manifest_file, release_number
from retrylab.learner.working_copy import Changes, refresh, update_copy

RETRYLAB = Path(sys.executable).with_name("retrylab")
LESSON = "05-swallowed-retry.ipynb"  # corrected since 0.1.0, as is the page
PAGE = "book/lab.md"
LATEST = course_contents(COURSE)


@pytest.fixture
def copy(tmp_path):
    """Made by 0.1.0, so it has no manifest."""
    return unpack("copy-0.1.0", tmp_path / "it's mine")


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    return {name: found[name] for name in found if not name.startswith(".retrylab/")}


def change(path, how):
    notebook = nbformat.read(path, as_version=4)
    how(notebook)
    nbformat.write(notebook, path)


def run(notebook):
    notebook.metadata.kernelspec.display_name = "Python 3 (ipykernel)"
    notebook.metadata.language_info.version = "3.12.1"
    notebook.metadata.widgets = {"application/vnd.jupyter.widget-state+json": {"state": {}}}
    for number, cell in enumerate(notebook.cells):
        cell.id = f"other-{number}"
        if cell.cell_type == "code":
            cell.update(execution_count=number, outputs=[new_output("stream", text="my run")])
            cell.metadata.update(scrolled=True, editable=True, slideshow={"slide_type": ""})
    notebook.cells.append(new_code_cell())


def test_the_fingerprints_are_those_of_what_each_release_made():
    stored = json.loads(RELEASES.read_bytes())
    assert [*stored.items()] == [*released_fingerprints().items()], "Run tests/releases.py."


def test_each_earlier_release_has_left_a_copy_to_test():
    _, *earlier = re.findall(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert set(earlier) <= set(VERSIONS), 'See "A release" in docs/writing-a-lesson.md.'


def revised(folder, *names):
    """Return our course, with a sentence added to each of these lessons."""

    def revise(lesson):
        if lesson.path.name not in names:
            return lesson
        notebook = nbformat.read(lesson.path, as_version=4)
        notebook.cells[0].source += " A correction."
        nbformat.write(notebook, folder / lesson.path.name)
        return replace(lesson, path=folder / lesson.path.name)

    parts = [replace(part, lessons=[*map(revise, part.lessons)]) for part in COURSE.parts]
    return replace(COURSE, parts=parts)


@pytest.mark.parametrize("keeps_manifest", [True, False])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_copy_takes_corrections_and_keeps_edits(tmp_path, version, keeps_manifest):
    copy, edited = unpack(f"copy-{version}", tmp_path / "copy"), "02-states.ipynb"
    if not keeps_manifest:
        manifest_file(copy).unlink(missing_ok=True)
    change(copy / edited, lambda book: book.cells.append(new_code_cell("mine")))
    mine, course = (copy / edited).read_bytes(), revised(tmp_path, LESSON, edited)
    changes = update_copy(copy, course)
    assert (changes.outdated, changes.notes) == ([edited], [])
    assert b"A correction." in (copy / LESSON).read_bytes()
    assert fingerprints(files(copy)) == fingerprints(course_contents(course, copy) | {edited: mine})


def test_0_2_0_takes_a_copy_that_we_have_updated_for_newer_than_itself(tmp_path):
    """It accepts only format 1, and compares `edition` with the number that it writes there."""
    before = json.loads(manifest_file(unpack("copy-0.2.0", tmp_path)).read_bytes())
    update_copy(tmp_path, COURSE)
    after = json.loads(manifest_file(tmp_path).read_bytes())
    assert (after.keys(), after["format"]) == (before.keys(), before["format"])
    assert after["edition"] > before["edition"]


def test_release_numbers_sort_as_versions_do():
    numbers = [*map(release_number, ["0.2.0", "0.2.1", "0.9.99", "0.10.0rc1", "1.0"])]
    assert numbers == sorted(set(numbers))


def test_an_untouched_copy_becomes_a_new_one(copy):
    changes = update_copy(copy, COURSE)
    assert {LESSON, PAGE} <= changes.updated.keys()
    assert (changes.outdated, changes.notes) == ([], [])
    assert fingerprints(files(copy)) == fingerprints(course_contents(COURSE, copy))
    assert update_copy(copy, COURSE) == Changes()


def test_a_lesson_that_was_run_is_updated_and_its_outputs_are_kept(copy):
    change(copy / LESSON, run)
    before = (copy / LESSON).read_bytes()
    assert update_copy(copy, COURSE).updated[LESSON].read_bytes() == before
    assert (copy / LESSON).read_bytes() == LATEST[LESSON]


@pytest.mark.parametrize("name", [LESSON, PAGE])
def test_saving_on_windows_is_no_edit(copy, name):
    path = copy / name
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert name in update_copy(copy, COURSE).updated


@pytest.mark.parametrize(
    "edit",
    [
        lambda book: book.cells[0].update(source=book.cells[0].source + " "),
        lambda book: book.cells.append(new_code_cell("mine")),
        lambda book: book.cells.append(new_markdown_cell("mine")),
        lambda book: book.cells.append(new_code_cell(metadata={"note": "mine"})),
        lambda book: book.cells.pop(1),
        lambda book: book.cells.reverse(),
        lambda book: book.cells[0].metadata.update(tags=["mine"]),
        lambda book: book.cells[0].update(attachments={"a.png": {"image/png": "AA=="}}),
        lambda book: book.metadata.update(title="mine"),
    ],
)
def test_an_edit_anywhere_is_kept_and_named_at_every_start(copy, edit):
    change(copy / LESSON, edit)
    before = (copy / LESSON).read_bytes()
    assert [update_copy(copy, COURSE).outdated for _ in range(2)] == [[LESSON]] * 2
    assert (copy / LESSON).read_bytes() == before


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cells": [1]}', b"\xff\x00\x81"])
def test_a_damaged_lesson_counts_as_edited(copy, content):
    (copy / LESSON).write_bytes(content)
    assert update_copy(copy, COURSE).outdated == [LESSON]
    assert (copy / LESSON).read_bytes() == content


@pytest.mark.parametrize(("link", "name"), [(LESSON, LESSON), ("book", PAGE)])
def test_a_file_behind_a_link_counts_as_edited(copy, tmp_path, link, name):
    (copy / link).symlink_to((copy / link).rename(tmp_path / link))
    before = (tmp_path / name).read_bytes()
    assert name in update_copy(copy, COURSE).outdated
    assert (copy / link).is_symlink()
    assert (tmp_path / name).read_bytes() == before


def test_a_pipe_is_not_read(copy):
    (copy / PAGE).unlink()
    os.mkfifo(copy / PAGE)
    assert update_copy(copy, COURSE).outdated == [PAGE]


def test_a_file_that_cannot_be_written_does_not_stop_the_others(copy):
    (copy / f".{LESSON}.draft").mkdir()  # permissions would not stop root
    changes = update_copy(copy, COURSE)
    assert f"Cannot update {LESSON}" in changes.notes[0]
    assert PAGE in changes.updated
    (copy / f".{LESSON}.draft").rmdir()
    assert update_copy(copy, COURSE).updated == {LESSON: None}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "damaged"),
        ('{"format": 1, "edition": 1, "originals": {"a": []}}', "damaged"),
        ('{"format": 2}', "newer Retry Lab"),
    ],
)
def test_with_a_manifest_that_cannot_be_read_nothing_is_replaced(copy, content, cause):
    manifest_file(copy).write_text(content)
    before = files(copy)
    changes = update_copy(copy, COURSE)
    assert cause in changes.notes[0]
    assert LESSON in changes.outdated
    assert before.items() <= files(copy).items()
    assert cause in refresh(copy, LESSON, COURSE).notes[0]
    assert manifest_file(copy).read_text() == content


@pytest.mark.parametrize("name", [LESSON, PAGE])
def test_the_printed_command_gets_the_new_file_and_ends_the_notice(copy, capsys, name):
    (copy / name).write_text("mine")
    main(["copy", str(copy)])
    printed = capsys.readouterr().out.splitlines()
    assert "  08-dedupe-mark.ipynb" in printed
    [command] = [line for line in printed if "retrylab fresh" in line]
    assert main(shlex.split(command)[1:]) == 0
    assert (copy / name).read_bytes() == LATEST[name]
    assert b"mine" in files(copy).values()
    (copy / name).write_text("mine again")
    assert update_copy(copy, COURSE) == Changes()


@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_edit_to_the_latest_is_not_mentioned(tmp_path, has_manifest):
    # Without a manifest, the lesson that is not edited shows which release the copy is from.
    course, copy = revised(tmp_path, LESSON, "02-states.ipynb"), tmp_path / "copy"
    update_copy(copy, course)
    (copy / LESSON).write_text("mine")
    if not has_manifest:
        manifest_file(copy).unlink()
    assert update_copy(copy, course) == Changes()


def test_a_file_of_the_learners_with_a_new_lessons_name_is_kept_and_mentioned(tmp_path):
    update_copy(tmp_path, replace(COURSE, parts=COURSE.parts[:1]))
    (tmp_path / "22-from-nothing.ipynb").write_text("mine")
    assert update_copy(tmp_path, COURSE).outdated == ["22-from-nothing.ipynb"]
    assert (tmp_path / "22-from-nothing.ipynb").read_text() == "mine"


def test_an_older_course_does_not_undo_a_newer_one(tmp_path, monkeypatch):
    def install(version):
        (tmp_path / version / "notebooks").mkdir(parents=True, exist_ok=True)
        (tmp_path / version / "notebooks/tasks.py").write_text(version)
        monkeypatch.setattr(manifest, "installed_release", lambda: release_number(version))
        return replace(COURSE, folder=tmp_path / version, parts=[])

    copy = tmp_path / "copy"
    update_copy(copy, install("0.10"))
    assert "is older" in update_copy(copy, install("0.9")).notes[0]
    assert files(copy)["tasks.py"] == b"0.10"

    assert "is older" in refresh(copy, "tasks.py", install("0.9")).notes[0]
    assert files(copy).items() >= {"tasks.py": b"0.9", "tasks.py.old-1": b"0.10"}.items()
    assert update_copy(copy, install("0.10")).updated == {"tasks.py": None}


def test_copies_at_once_update_each_file_once(copy):
    change(copy / LESSON, run)
    command = [RETRYLAB, "copy", copy]
    copies = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    printed = "".join(each.communicate(timeout=60)[0] for each in copies)
    assert [each.returncode for each in copies] == [0, 0, 0]
    assert printed.count(LESSON) == 1
    assert files(copy).keys() - LATEST.keys() == {"05-swallowed-retry.old-1.ipynb"}


def test_a_lesson_that_jupyterlab_has_open_waits(copy, tmp_path):
    old = json.loads((copy / LESSON).read_bytes())
    with running([RETRYLAB, "start", copy, "--no-browser"], tmp_path) as start:
        jupyter = start.jupyter()
        assert start.printed(f"(?s)Updated.*  {LESSON}")
        # As a tab that was left open does, when told to overwrite.
        jupyter.call("PUT", f"contents/{LESSON}", type="notebook", content=old)
        session = jupyter.call(
            "POST", "sessions", path=LESSON, name=LESSON, type="notebook", kernel={}
        )
        changes = update_copy(copy, COURSE)
        assert changes.updated == {}
        assert f"{LESSON} has a newer version, but is open" in changes.notes[0]
        jupyter.call("DELETE", f"sessions/{session['id']}")
        assert update_copy(copy, COURSE).updated == {LESSON: None}
