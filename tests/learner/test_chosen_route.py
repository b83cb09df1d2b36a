"""A learner chooses a route, and everything that says "Next" follows it."""

import json
import re

import pytest
from lessons import COURSE
from releases import unpack

from retrylab.cli import main
from retrylab.learner.contents import CONTENTS_PAGE
from retrylab.learner.progress import ROUTE_FILE, progress_file, read_route, read_solved
from retrylab.learner.start import _first_page
from retrylab.learner.syllabus import read_syllabus
from retrylab.learner.working_copy import Changes, update_copy
from retrylab.notebook import solved
from retrylab.team.new import new_edition

EXERCISES = {lesson.number: lesson.exercises[0] for lesson in COURSE.lessons}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    update_copy(folder := tmp_path / "my lessons", COURSE)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(solved, "NOTEBOOK_FOLDER", folder)
    return folder


@pytest.fixture
def solve(monkeypatch):
    def solve(*numbers):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
        return [solved.save_and_report(EXERCISES[number]).striptags() for number in numbers][-1]

    return solve


def page(copy):
    return (copy / CONTENTS_PAGE).read_text("utf-8")


def test_the_contents_offer_each_route_with_its_length(copy):
    assert re.findall(r"#route-([\w-]+)", page(copy)) == ["core", "on-call", "new-task"]
    assert "**The core in about an hour** (3 lessons, 1 h 10 min)" in page(copy)
    assert re.search(r"\*\*Everything\*\*.*✓ Your route", page(copy))


def test_the_note_the_contents_the_report_and_the_start_follow_the_route(copy, solve, capsys):
    assert main(["route", "on-call"]) == 0
    assert solve("01", "02").endswith(
        'of 7 exercises on your route. Next lesson: "I never get a result"'
    )
    assert re.search(r"solved 2 of 7 exercises on your route.* Next: .*\(17-", page(copy))
    assert re.findall(r"(?m)^- .*\((\d\d)-", page(copy))[:6] == ["01", "02", "17", "05", "14", "18"]
    assert _first_page(copy) == "/lab/tree/17-never-a-result.ipynb"
    capsys.readouterr()
    assert main(["progress"]) == 0
    assert "Next: 17-never-a-result.ipynb" in capsys.readouterr().out
    assert update_copy(copy, COURSE) == Changes()  # a route changes no notebook

    assert main(["route", "everything"]) == 0
    assert _first_page(copy) == "/lab/tree/03-where-not-to-get.ipynb"


def test_only_the_first_solve_mentions_the_routes(copy, solve):
    assert solve("01").endswith("Next lesson: Task states · Or choose a shorter route")
    assert solve("02").endswith("Next lesson: Where not to call get()")


def test_a_lesson_off_the_route_leads_back_to_it(copy, solve):
    main(["route", "core"])
    assert solve("01", "09").endswith("Back to your route: The swallowed retry")
    assert "(09-autoretry.ipynb) **✓ Solved**" in page(copy)


def test_the_end_of_a_route_says_so_and_offers_the_others(copy, solve):
    main(["route", "core"])
    assert solve("01", "05", "06").endswith("That is the end of your route. · Choose another route")
    assert "That is the end of your route." in page(copy)
    assert _first_page(copy) == f"/lab/tree/{CONTENTS_PAGE}"


def test_a_lesson_ends_by_pointing_to_the_contents(copy):
    last = json.loads((copy / "01-first-result.ipynb").read_bytes())["cells"][-1]
    assert f"({CONTENTS_PAGE}) give the next lesson on your route" in last["source"]


def test_a_misspelt_route_is_named_and_the_old_one_stays(copy, capsys):
    main(["route", "core"])
    assert main(["route", "oncall"]) == 1
    assert re.search("There is no route 'oncall'.*perhaps on-call", capsys.readouterr().err)
    assert read_route(copy, COURSE).slug == "core"


@pytest.mark.parametrize("stored", ["{", "[]", '{"format": 1, "route": "gone"}', '{"route": []}'])
def test_a_damaged_or_dropped_route_is_the_whole_course_until_chosen_again(copy, solve, stored):
    (copy / ROUTE_FILE).write_text(stored)
    assert "Next lesson: Task states" in solve("01")
    assert main(["route", "core"]) == 0
    assert read_route(copy, COURSE).slug == "core"


def test_a_newer_format_is_left_as_it_is(copy, solve, capsys):
    (copy / ROUTE_FILE).write_text(newer := '{"format": 2, "route": "core"}')
    assert "Next lesson: Task states" in solve("01")
    assert main(["route", "core"]) == 1
    assert "comes from a newer Retry Lab" in capsys.readouterr().err
    assert (copy / ROUTE_FILE).read_text() == newer


def test_an_edited_contents_page_is_kept_and_the_route_still_counts(copy, capsys):
    (copy / CONTENTS_PAGE).write_text("my notes")
    assert main(["route", "core"]) == 0
    assert re.search("route is saved.*You have edited it", capsys.readouterr().err)
    assert (page(copy), read_route(copy, COURSE).slug) == ("my notes", "core")


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_released_copy_takes_a_route_and_keeps_its_progress(tmp_path, version):
    old = unpack(f"copy-{version}", tmp_path / "old")
    before = progress_file(old).read_bytes()
    assert main(["route", "core", str(old)]) == 0
    done = len(read_solved(old) & {EXERCISES[number] for number in ("01", "05", "06")})
    assert done > 0
    assert f"solved {done} of 3 exercises on your route" in page(old)
    assert progress_file(old).read_bytes() == before


def test_an_editions_route_is_text_and_survives_a_broken_module(tmp_path):
    new_edition(edition := tmp_path / "edition")
    update_copy(mine := tmp_path / "mine", read_syllabus(edition))
    assert "## Routes" not in page(mine)

    with (edition / "course.toml").open("a") as file:
        file.write("[[routes]]\nslug='rota'\ntitle='<b>[x](y)'\nlessons=['welcome-mail']")
    (edition / "modules/welcome_mail.py").write_text("1 +")
    update_copy(mine, read_syllabus(edition))
    assert r"**\<b\>\[x\]\(y\)** (1 lesson) ·" in page(mine)
    assert main(["route", "rota", str(mine)]) == 0
    assert _first_page(mine) == "/lab/tree/welcome-mail.ipynb"
