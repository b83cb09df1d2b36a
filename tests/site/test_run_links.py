"""A lesson links to Binder and Codespaces only where they could start the course."""

import json
import re
import sys
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from lessons import COURSE, ROOT

sys.path.append(str(ROOT / "book" / "_ext"))

from retrybook.run_links import COPY, where_to_run

LESSON = COURSE.lessons[4]


def outside_links(syllabus):
    return re.findall(r"\]\((https://.*?)\)", where_to_run(LESSON, syllabus))


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/a-team/retry.lab",
        "https://github.com/a-team/retry.lab.git",
        "https://www.GitHub.com/a-team/retry.lab.git/",
        "git@github.com:a-team/retry.lab.git",
        "git@github.com:/a-team/retry.lab",
        "ssh://git@github.com/a-team/retry.lab.git",
        "ssh://git@ssh.github.com:443/a-team/retry.lab.git",
    ],
)
def test_each_spelling_of_an_address_on_github_gives_both_links(address):
    binder, codespaces = map(urlsplit, outside_links(replace(COURSE, repository=address)))
    assert (binder.netloc, binder.path) == ("mybinder.org", "/v2/gh/a-team/retry.lab/HEAD")
    assert parse_qs(binder.query) == {"urlpath": [f"lab/tree/my-lessons/{LESSON.path.name}"]}
    assert (codespaces.netloc, codespaces.path) == ("codespaces.new", "/a-team/retry.lab")


def test_an_owner_whose_name_is_a_number_is_not_taken_for_a_port():
    _, codespaces = outside_links(replace(COURSE, repository="git@github.com:443/lab.git"))
    assert urlsplit(codespaces).path == "/443/lab"


@pytest.mark.parametrize(
    "address",
    [
        "https://example.com/a/b.git",
        "https://github.com.example.com/a/b.git",
        "https://notgithub.com/a/b.git",
        "https://example.com/github.com/a/b",
        "git@github.example.com:a/b.git",
        "https://github.com/a",
    ],
)
def test_any_other_address_gives_only_the_install(address):
    elsewhere = replace(COURSE, repository=address)
    assert outside_links(elsewhere) == []
    assert "welcome.md#start" in where_to_run(LESSON, elsewhere)


def test_an_edition_does_not_send_its_readers_to_another_course(tmp_path):
    edition = replace(COURSE, folder=tmp_path, retrylab_repository="https://github.com/a/b")
    assert outside_links(edition) == []


def test_both_services_make_the_copy_that_the_links_open():
    assert f"retrylab copy {COPY}\n" in (ROOT / ".binder/postBuild").read_text()
    definition = json.loads((ROOT / ".devcontainer/devcontainer.json").read_text())
    assert definition[definition["waitFor"]] == f"retrylab copy {COPY}"
