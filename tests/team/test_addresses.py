"""The commands on a site have the repository's address if there is one, and no secret."""

import subprocess
import sys
from dataclasses import replace

import pytest
from editions import git
from lessons import COURSE, ROOT

from retrylab.learner.remotes import remote_of
from retrylab.learner.syllabus import read_syllabus

sys.path.append(str(ROOT / "book" / "_ext"))

from retrybook import commands


@pytest.mark.parametrize(
    ("remote", "shown"),
    [
        ("https://example.com/a/b.git", "https://example.com/a/b.git"),
        ("https://ci:t0k@n@example.com:8443/a/b.git", "https://example.com:8443/a/b.git"),
        ("https://token@example.com/a/b", "https://example.com/a/b"),
        ("https://example.com/a/b?token=1", ""),
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ("ssh://git@example.com:22/a/b.git", "ssh://git@example.com:22/a/b.git"),
        ("ssh://git:secret@example.com/a", "ssh://example.com/a"),
        ("https://example.com/$(reboot)", ""),
        ("/home/me/b.git", ""),
        ("file:///home/me/b.git", ""),
    ],
)
def test_a_remote_is_shown_only_as_others_can_use_it(tmp_path, remote, shown):
    git(tmp_path, "init")
    assert remote_of(tmp_path) == ""
    git(tmp_path, "remote", "add", "upstream", remote)
    assert remote_of(tmp_path) == shown


def test_every_command_that_names_a_clone_gets_the_address():
    pages = "\n".join(path.read_text() for path in ROOT.glob("book/*.md"))
    shown = commands.with_address(pages, replace(COURSE, repository="git@example.com:a/b.git"))
    assert "/path/to/retrylab" not in shown
    assert "# your clone" not in shown
    for command in (
        '--no-deps "retrylab-slim @ git+ssh://git@example.com/a/b.git#subdirectory=slim"\n',
        'pip install "retrylab-slim @ git+ssh://git@example.com/a/b.git#subdirectory=slim"\n',
        "- repo: git@example.com:a/b.git\n",
    ):
        assert command in shown


def test_the_setting_comes_before_the_remote(edition):
    git(edition, "init")
    git(edition, "remote", "add", "origin", "https://example.com/remote.git")
    syllabus = read_syllabus(edition)
    assert "git clone https://example.com/remote.git" in commands.invitation(syllabus)
    said = commands.invitation(replace(syllabus, repository="https://example.com/set.git"))
    assert "set.git" in said
    assert "remote.git" not in said


def test_an_edition_inside_our_clone_does_not_take_its_remote(edition, monkeypatch):
    git(edition.parent, "init")
    git(edition.parent, "remote", "add", "origin", "https://example.com/retrylab.git")
    syllabus = read_syllabus(edition)
    monkeypatch.setattr("retrylab.learner.syllabus.OURS", edition.parent)
    assert commands.TEAMS_CLONE not in commands.invitation(syllabus)


@pytest.mark.parametrize("name", ["it's $HOME", "two words"])
def test_an_awkward_folder_gets_through_the_shell_and_make(edition, tmp_path, name):
    folder = edition.rename(tmp_path / name)
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", "https://example.com/a.git")
    (tmp_path / "Makefile").write_text("learn:\n\t@printf '%s\\n' $(ARGS)\n")
    command = commands.start(read_syllabus(folder)).splitlines()[-2]
    printed = subprocess.check_output(f"{command} -s", shell=True, cwd=tmp_path, text=True)
    assert printed.splitlines() == ["--course", f"../team-edition/{name}"]
