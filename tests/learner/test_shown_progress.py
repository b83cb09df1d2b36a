"""The note under "Solved", and the contents page, show a learner's progress."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from releases import unpack

from retrylab.learner.contents import CONTENTS_PAGE
from retrylab.learner.manifest import manifest_file
from retrylab.learner.progress import progress_file, read_solved
from retrylab.learner.syllabus import read_syllabus
from retrylab.learner.working_copy import Changes, refresh, update_copy
from retrylab.notebook import solved

# In the edition's order, which is not that of the names. `reading` has no exercise.
LESSONS = {"one": ["a"], "reading": [], "two": ["a", "b"], "last": ["a"]}


def edition(folder, title="Small"):
    for name in ("notebooks", "modules"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, exercises in LESSONS.items():
        cells = [new_markdown_cell(f"# The <{name}> lesson")]
        cells += [new_code_cell(f"%%exercise {name}/{each}\npass") for each in exercises]
        nbformat.write(new_notebook(cells=cells), folder / f"notebooks/{name}.ipynb")
        (folder / f"modules/{name}.py").touch()
    parts = f"[[parts]]\ntitle = 'All'\nlessons = {list(LESSONS)}"
    (folder / "course.toml").write_text(f"title = '{title}'\n{parts}")
    return read_syllabus(folder)


@pytest.fixture
def course(tmp_path):
    return edition(tmp_path / "edition")


@pytest.fixture
def copy(tmp_path, course):
    update_copy(tmp_path / "my lessons", course)
    return tmp_path / "my lessons"


@pytest.fixture
def solve(copy, monkeypatch):
    """Solve exercises as a learner's kernel does, and return the last one's note."""

    def solve(*exercises, folder=copy):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(solved, "NOTEBOOK_FOLDER", folder)
        return [solved.save_and_report(exercise) for exercise in exercises][-1]

    return solve


def links(note):
    return [html.unescape(link) for link in re.findall('href="(.*?)"', note)]


def page(copy):
    return (copy / CONTENTS_PAGE).read_text("utf-8")


@pytest.mark.parametrize(
    ("exercises", "words", "link"),
    [
        ("one/a", "1 of 4 exercises. Next lesson: The <reading> lesson", "reading.ipynb"),
        ("two/a", "1 of 4 exercises. This lesson has another one to solve.", None),
        ("two/a two/b", "2 of 4 exercises. Next lesson: The <last> lesson", "last.ipynb"),
        ("last/a two/a two/b", "3 of 4 exercises. Only earlier lessons are left.", "one.ipynb"),
        ("one/a two/a two/b last/a", "4 of 4 exercises. That is the whole course.", None),
        ("dropped/a", "0 of 4 exercises. Next lesson: The <one> lesson", "one.ipynb"),
    ],
)
def test_the_note_counts_what_is_solved_and_leads_on(solve, exercises, words, link):
    note = solve(*exercises.split())
    assert note.striptags().startswith(f"You have solved {words}")
    assert links(note) == [CONTENTS_PAGE, *filter(None, [link])]


def test_the_links_work_from_a_subfolder(copy, solve):
    (copy / "mine").mkdir()
    note = solve("one/a", folder=copy / "mine")
    assert links(note) == [f"../{CONTENTS_PAGE}", "../reading.ipynb"]


def test_the_page_follows_each_solve_and_the_next_start_has_nothing_to_do(copy, course, solve):
    assert re.search(r"solved 0 of 4 exercises.* Next: .*\(one.ipynb\)", page(copy))
    solve("one/a", "two/a")
    assert re.search(r"solved 2 of 4 exercises.* Next: .*\(two.ipynb\)", page(copy))
    marks = dict(re.findall(r"(?m)^- .*\((\w+).ipynb\) ?(.*)", page(copy)))
    assert marks == {"one": "**✓ Solved**", "reading": "", "two": "(1 of 2 solved)", "last": ""}
    assert list(copy.glob("*.old-*")) == []
    assert update_copy(copy, course) == Changes()


def test_a_start_brings_the_editions_changes_and_the_recorded_progress(copy, course, solve):
    solve("one/a")
    update_copy(copy, edition(course.folder, "Renamed"))
    assert page(copy).startswith("# Renamed\n\n**You have solved 1 of 4")
    progress_file(copy).unlink()
    update_copy(copy, course)
    assert "solved 0 of 4" in page(copy)


def test_an_edited_page_is_kept_until_it_is_renamed_or_refreshed(copy, course, solve):
    (copy / CONTENTS_PAGE).write_text("my notes")
    assert "You have edited it" in solve("one/a")
    assert update_copy(copy, course).outdated == [CONTENTS_PAGE]
    assert page(copy) == "my notes"
    (copy / CONTENTS_PAGE).rename(copy / "notes.md")
    assert "not updated" not in solve("two/a")
    assert "solved 2 of 4" in page(copy)

    (copy / CONTENTS_PAGE).write_text("more notes")
    assert refresh(copy, CONTENTS_PAGE, course).updated[CONTENTS_PAGE].read_text() == "more notes"
    assert "solved 2 of 4" in page(copy)


def test_a_page_that_cannot_be_written_loses_no_progress(copy, solve):
    (copy / f".{CONTENTS_PAGE}.draft").mkdir()  # permissions would not stop root
    note = solve("one/a").striptags()
    assert "solved 1 of 4" in note
    assert f"The contents page was not updated. Cannot update {CONTENTS_PAGE}" in note
    assert read_solved(copy) == {"one/a"}


def test_damaged_progress_is_never_shown_as_none(copy, course, solve):
    progress_file(copy).write_text("{")
    assert "Your progress was not saved" in solve("one/a")
    update_copy(copy, course)
    assert "Your progress cannot be shown" in page(copy)
    assert "You have solved" not in page(copy)


def test_a_damaged_manifest_is_named_and_left(copy, solve):
    manifest_file(copy).write_text("{")
    assert "manifest.json is damaged" in solve("one/a")
    assert manifest_file(copy).read_text() == "{"


def test_solves_at_once_all_reach_the_page(copy, solve):
    solve("one/a")
    with ThreadPoolExecutor(3) as threads:
        notes = list(threads.map(solved.save_and_report, ["two/a", "two/b", "last/a"]))
    assert not any("not updated" in note for note in notes)
    assert "solved 4 of 4" in page(copy)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_released_copy_gets_the_page_and_still_takes_its_updates(tmp_path, solve, version):
    old, ours = unpack(f"copy-{version}", tmp_path / "old"), read_syllabus()
    assert links(solve("states/outlive-the-result", folder=old))[-1].startswith("03-")
    assert page(old).count("✓ Solved") == 3
    changes = update_copy(old, ours)
    assert (changes.outdated, changes.notes) == ([], [])
    assert "05-swallowed-retry.ipynb" in changes.updated


def test_the_page_of_a_released_copy_of_a_teams_edition_is_replaced(tmp_path, solve):
    old = unpack("team-0.2.0", tmp_path / "old") / "copy"
    assert "not updated" not in solve("welcome-mail/one-mail", folder=old)
    assert "(welcome-mail.ipynb) **✓ Solved**" in page(old)
