"""A mistake in course.toml gets its key, and what was expected."""

import re
import shutil

import pytest
from editions import MODULE, NOTEBOOK, choose, edit
from lessons import COURSE, ROOT

from retrylab.cli import main
from retrylab.errors import LabError
from retrylab.learner.syllabus import read_syllabus

TITLE = 'title = "Celery at our company"'
BASICS = '["first-result", "swallowed-retry"]'
BREAK = '{ text = "Break", minutes = 5 }'


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (TITLE, "", "`title` is missing; expected some text"),
        (TITLE, "title = 7", "`title` is 7; expected some text"),
        (TITLE, "titel = 'x'", "`titel` is not a key here; expected one of .*perhaps title"),
        (TITLE, "title = Ours", "is not valid TOML.*line 2"),
        (TITLE, f"{TITLE}\nrepository = '../here'", "`repository` is not an address"),
        (TITLE, f"{TITLE}\nsite_url = 'example.com'", "`site_url` is not the address of a site"),
        (TITLE, f"{TITLE}\nsite_url = 'https://a:b@example.com'", "`site_url` is not.*no password"),
        (BASICS, '"first-result"', r"`parts\[1\].lessons` is 'first-result'; expected a list"),
        (BASICS, "[]", r"`parts\[1\].lessons` is empty; expected a list"),
        (BASICS, "[1, 5]", r"`parts\[1\].lessons\[1\]` is 1; expected the name of a lesson"),
        (BASICS, '["states", "05-swallowed-retry"]', r"lessons\[2\]`.*perhaps swallowed-retry"),
        (BASICS, '["states", "states"]', r"lessons\[2\]` lists states a second time"),
        (BASICS, '["first-result"]', r"`agendas\[1\].items\[3\]`.*a lesson from \[\[parts\]\]"),
        ("[[agendas]]", "[agendas]", r"`agendas` is a table; expected \[\[agendas\]\]"),
        ("minutes = 90", 'minutes = "90"', r"`agendas\[1\].minutes` is '90'; expected a whole"),
        ("minutes = 90", "minutes = true", r"`agendas\[1\].minutes` is True; expected a whole"),
        (BREAK, '{ text = "Break" }', r"`agendas\[1\].items\[4\].minutes` is missing"),
        (BREAK, '"Break"', r"items\[4\]` is 'Break'; expected a table such as"),
        ('"#open-the-workshop"', '"javascript:alert(1)"', r"items\[1\].link`.*expected a URL"),
        ("#open-the-workshop", "#open-workshop", "link`.*perhaps #open-the-workshop"),
    ],
)
def test_a_mistake_is_named(edition, old, new, said):
    edit(edition / "course.toml", old, new)
    with pytest.raises(LabError, match=said):
        read_syllabus(edition)


def test_a_token_in_an_address_is_refused_and_not_repeated(edition):
    edit(edition / "course.toml", TITLE, f"{TITLE}\nrepository = 'https://s3cret@example.com/a'")
    with pytest.raises(LabError, match="with no password") as raised:
        read_syllabus(edition)
    assert "s3cret" not in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(edition):
    clean, file = read_syllabus(edition), edition / "course.toml"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_syllabus(file) == clean
    file.write_text(TITLE, encoding="utf-16")
    with pytest.raises(LabError, match="not in UTF-8"):
        read_syllabus(edition)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("30-welcome-mail", "could be 30-welcome-mail.ipynb or welcome-mail.ipynb"),
        ("Our Incident", "lower-case words joined by hyphens"),
        ("no-module", "expected modules/no_module.py"),
        ("1-states", "has the number of 01-first-result.ipynb"),
    ],
)
def test_a_notebook_that_cannot_be_a_lesson_is_named(edition, name, said):
    shutil.copy(edition / NOTEBOOK, edition / f"notebooks/{name}.ipynb")
    choose(edition, "first-result", re.sub(r"^\d+-", "", name))
    with pytest.raises(LabError, match=said):
        read_syllabus(edition)


def test_a_damaged_notebook_is_named(edition):
    (edition / NOTEBOOK).write_text("<<<<<<< HEAD\n")
    with pytest.raises(LabError, match=r"welcome-mail\.ipynb is not a notebook"):
        read_syllabus(edition)


@pytest.mark.parametrize("command", [["check"], ["book"], ["copy", "mine", "--course"]])
def test_each_command_says_so_in_one_line_and_writes_nothing(edition, command, capsys, monkeypatch):
    monkeypatch.chdir(edition.parent)
    edit(edition / "course.toml", TITLE, "")
    assert main([*command, str(edition)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "course.toml: `title` is missing" in line
    assert list(edition.parent.iterdir()) == [edition]


def test_new_overwrites_nothing(edition, capsys):
    (edition / "course.toml").unlink()
    (edition / MODULE).write_text("mine")
    assert main(["new", str(edition)]) == 1
    assert "modules is there already" in capsys.readouterr().err
    assert (edition / MODULE).read_text() == "mine"
    assert not (edition / "course.toml").exists()


def test_the_new_file_names_each_of_our_lessons(edition):
    lines = (edition / "course.toml").read_text().splitlines()
    named = re.findall(r"[\w-]+", " ".join(line for line in lines if line.startswith("#   ")))
    assert named == [lesson.slug for lesson in COURSE.lessons]


def test_the_file_in_the_docs_is_valid(edition):
    [text] = re.findall("```toml\n(.*?)```", (ROOT / "book/team.md").read_text(), re.DOTALL)
    (edition / "course.toml").write_text(text)
    assert read_syllabus(edition).agendas[0].lengths == [5, 20, 5, 10]
