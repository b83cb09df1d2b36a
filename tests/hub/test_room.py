"""From the learners' files to the facilitator's page."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from chromium import browser as browser
from lessons import COURSE

from retrylab.course.model import Question
from retrylab.hub.activity import Activity, activity_file, choice_id
from retrylab.hub.report import LARGEST_FILE, Report, decode_report, gather_report
from retrylab.hub.room import ReceivedReport, summarise_room
from retrylab.hub.view import lesson_ranges, render_page, render_room
from retrylab.learner.progress import progress_file

NOW = 1_800_000_000
LESSONS = COURSE.lessons
QUESTIONS = {name: COURSE.find(name, Question) for each in LESSONS for name in each.questions}
FIRST, SECOND = LESSONS[:2]
MARKUP = "<img src=x onerror=alert(1)>"


def heard(chapter=FIRST, failed=0, solved=(), ago=0, **more):
    tries = {chapter.exercises[0]: failed}
    activity = Activity(**{"lesson": chapter.slug, "at": NOW - 200, "failed": tries} | more)
    return ReceivedReport(decode_report(Report(set(solved), activity).encode()), NOW - ago)


def cast(question, number):
    choices = QUESTIONS[question].choices
    return choice_id(choices[number % len(choices)])


def room_of(**reports):
    return summarise_room(LESSONS, QUESTIONS, reports, NOW)


def class_of(size):
    reports = {}
    for n in range(size):
        place = [4, 4, 3, 4, 5, 4, 21][n % 7]
        asked = [name for each in LESSONS[3:5] for name in each.questions[: 2 + n % 2]]
        votes = {name: cast(name, n * n % 3) for name in asked}
        solved = [each.exercises[0] for each in LESSONS[:place]]
        reports[f"attendee-{n}"] = heard(
            LESSONS[place], (n + 4) % 6 * (n % 3 < 2), solved, votes=votes
        )
    odd = {
        "a.very.long.name.from.single.sign.on@example.com": heard(ago=60),
        "absent": None,
        "damaged": ReceivedReport(Report(None, None), NOW),
    }
    return room_of(**dict([*reports.items()][: max(size - 3, 2)]), **odd if size > 2 else {})


def test_the_most_stuck_come_first_and_those_who_moved_on_or_left_are_not_stuck():
    room = room_of(
        absent=None,
        fine=heard(),
        left=heard(failed=9, ago=60),
        moved=heard(SECOND, 8, lesson=FIRST.slug),
        trying=heard(failed=2),
        stuck=heard(failed=3),
    )
    assert [(each.name, each.failed, each.stuck) for each in room.attendees] == [
        ("stuck", 3, True),
        ("trying", 2, False),
        ("fine", 0, False),
        ("moved", 8, False),
        ("left", 9, False),
        ("absent", None, False),
    ]


def test_votes_are_counted_with_the_busiest_lesson_first():
    question = FIRST.questions[0]
    choices = {"a": cast(question, 2), "b": cast(question, 2), "c": cast(question, 0), "none": 7}
    room = room_of(**{name: heard(SECOND, votes={question: n}) for name, n in choices.items()})
    assert list(room.polls) == [SECOND, FIRST]
    assert [poll.votes for poll in room.polls[FIRST]] == [[1, 0, 2], [0, 0, 0, 0]]


def test_a_vote_follows_its_choice_when_the_choices_are_reordered():
    name = FIRST.questions[0]
    reordered = replace(QUESTIONS[name], choices=QUESTIONS[name].choices[::-1])
    room = summarise_room(
        LESSONS, {name: reordered}, {"ada": heard(votes={name: cast(name, 0)})}, NOW
    )
    assert room.polls[FIRST][0].votes == [0, 0, 1]


def test_an_answer_waits_for_most_of_those_who_came():
    name = FIRST.questions[0]
    voter, absent = heard(votes={name: cast(name, 0)}), {"x": None, "y": None, "z": heard(ago=60)}
    early, late = (
        render_room(room_of(a=voter, b=second, c=heard(), **absent), names=True, answers=True)
        for second in (heard(), voter)
    )
    assert "1 of 3 voted" in early and "✓ right" not in early
    assert "2 of 3 voted" in late and "✓ right" in late


def test_someone_can_be_stuck_in_a_lesson_that_the_edition_leaves_out():
    room = summarise_room([FIRST], QUESTIONS, {"ada": heard(SECOND, failed=3)}, NOW)
    assert room.attendees[0].stuck
    assert "Outside this course" in render_room(room, names=True, answers=True)


def test_a_copy_whose_state_folder_is_gone_is_flagged(tmp_path):
    assert room_of(ada=ReceivedReport(gather_report(tmp_path), NOW)).attendees[0].damaged


def test_solved_lessons_in_a_row_are_joined():
    solved = dict.fromkeys([*LESSONS[:3], LESSONS[4]], 1)
    solved |= {replace(LESSONS[5], exercises=("a", "b")): 1, LESSONS[6]: 1}
    assert lesson_ranges(solved) == ["01\N{EN DASH}03", "05", "06 (1 of 2)", "07"]


def test_a_teams_lesson_needs_no_number_and_its_title_stays_text():
    own = replace(FIRST, path=Path("invoices.ipynb"), title=MARKUP)
    room = summarise_room([own], QUESTIONS, {"ada": heard(own, solved=own.exercises)}, NOW)
    shown = render_room(room, names=True, answers=True)
    assert '"solved">invoices<' in shown and "&lt;img" in shown and "<img" not in shown


def test_nothing_that_a_file_says_is_shown_unless_the_course_knows_it():
    activity = Activity("import secret", NOW + 999, {"secret": 5}, {"secret": 1})
    room = room_of(ada=ReceivedReport(decode_report(Report({"secret"}, activity).encode()), NOW))
    assert "secret" not in render_room(room, names=True, answers=True)
    assert (room.attendees[0].failed, room.attendees[0].quiet_minutes) == (0, 0)


def test_names_stay_text_and_they_and_the_answers_are_left_out_until_asked_for():
    room = room_of(**{MARKUP: heard(votes={FIRST.questions[0]: cast(FIRST.questions[0], 1)})})
    shown, projected = (render_room(room, names=on, answers=on) for on in (True, False))
    assert "&lt;img src=x" in shown and "<img" not in shown and "✓ right" in shown
    assert "img" not in projected and "right" not in projected


DAMAGE = {
    "cut short": lambda path: path.write_text('{"format": 1, "sol'),
    "not text": lambda path: path.write_bytes(b"\xff\xfe\x00"),
    "deep": lambda path: path.write_text("[" * 20_000),
    "huge": lambda path: path.write_text(path.read_text() + " " * LARGEST_FILE),
    "newer": lambda path: path.write_text('{"format": 2}'),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_costs_only_its_own_columns(tmp_path, damage):
    reports = {}
    for name, file in {"progress": progress_file, "activity": activity_file}.items():
        copy = tmp_path / name
        (copy / ".retrylab").mkdir(parents=True)
        progress_file(copy).write_text(json.dumps({"format": 1, "solved": FIRST.exercises}))
        activity_file(copy).write_text(json.dumps(Activity(SECOND.slug).as_json()))
        damage(file(copy))
        reports[name] = ReceivedReport(decode_report(gather_report(copy).encode()), NOW)
    (tmp_path / "absent/.retrylab").mkdir(parents=True)
    room = room_of(**reports, without=ReceivedReport(gather_report(tmp_path / "absent"), NOW))
    assert [(each.damaged, each.solved, each.chapter) for each in room.attendees] == [
        (True, {FIRST: 1}, None),
        (True, None, SECOND),
        (False, {}, None),
    ]
    assert render_room(room, names=True, answers=True).count("unreadable file") == 2


@pytest.mark.parametrize("number", ["-1", "1.5", "NaN", "true", '"3"', "[]", "9" * 400, "9" * 5000])
def test_a_report_with_a_bad_number_has_no_activity(number):
    good = Report(set(), Activity(at=77, failed={"a": 78}, votes={"b": 79})).encode()
    assert decode_report(good).activity
    for place in (b"77", b"78", b"79"):
        assert decode_report(good.replace(place, number.encode())).activity is None


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize(("size", "width"), [(0, 1366), (2, 1366), (30, 1366), (30, 390)])
def test_the_page_passes_axe_and_fits_the_screen(browser, size, width, scheme):
    with browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 768}) as page:
        values = {"names": True, "answers": True, "nonce": "", "xsrf": "", "hub": "/hub/"}
        page.set_content(render_page(class_of(size), **values))
        page.get_by_text("The hub does not answer").wait_for()
        assert page.locator("tbody tr").count() == size
        assert Axe().run(page).response["violations"] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
