"""The workshop's agendas fit their length, with the minutes that the lessons give today."""

import sys
from dataclasses import replace

import pytest
from lessons import ROOT

from retrylab.course import swallowed_retry

sys.path.append(str(ROOT / "book" / "_ext"))

from retrybook import inserts
from retrybook.agendas import AGENDAS, BREAK, PAIR_AUDIT
from retrybook.chapters import read_chapters

CHAPTERS = read_chapters(ROOT)
LONGEST_SITTING = 75

pytestmark = pytest.mark.parametrize("name", AGENDAS)


def test_it_does_not_overrun(name):
    agenda = AGENDAS[name]
    assert not agenda.overruns(CHAPTERS), f"only {agenda.slack(CHAPTERS)} minutes of slack"


def test_a_lesson_that_grows_into_the_slack_makes_it_overrun(name, monkeypatch):
    agenda, lesson = AGENDAS[name], swallowed_retry.lesson
    longer = replace(lesson, minutes=lesson.minutes + agenda.slack(CHAPTERS) - 1)
    monkeypatch.setattr(swallowed_retry, "lesson", longer)
    assert agenda.overruns(CHAPTERS)


def test_nobody_sits_too_long_without_a_break(name):
    sitting = 0
    for slot in AGENDAS[name].slots(CHAPTERS):
        sitting = 0 if slot.text == BREAK else sitting + slot.minutes
        assert sitting <= LONGEST_SITTING, slot.text


def test_it_keeps_the_order_of_the_course_and_ends_with_the_audit(name):
    items = AGENDAS[name].items
    assert [item for item in items if isinstance(item, str)] == [s for s in CHAPTERS if s in items]
    assert items[-1].text == PAIR_AUDIT


def test_each_row_of_its_table_starts_when_the_one_before_ends(name):
    elapsed = 0
    for row in inserts.agenda(CHAPTERS, name).splitlines()[2:]:
        starts, _, minutes = (cell.strip() for cell in row.strip("|").split("|"))
        assert starts == "{}:{:02}".format(*divmod(elapsed, 60))
        elapsed += int(minutes or 0)
    assert elapsed == AGENDAS[name].length
