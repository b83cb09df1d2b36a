"""The workshop's agendas fit their length, with the minutes that the lessons give today."""

import sys
from dataclasses import replace

import pytest
from lessons import COURSE, ROOT

from retrylab.learner.chapter import Chapter
from retrylab.learner.syllabus import Slot

sys.path.append(str(ROOT / "book" / "_ext"))

from retrybook.agendas import timetable

LONGEST_SITTING = 75

pytestmark = pytest.mark.parametrize("agenda", COURSE.agendas, ids=lambda agenda: agenda.title)


def test_it_keeps_a_tenth_as_slack(agenda):
    assert not agenda.is_tight, f"only {agenda.slack} minutes of slack"
    assert replace(agenda, items=[*agenda.items, Slot("More", agenda.slack - 1)]).is_tight


def test_nobody_sits_too_long_without_a_break(agenda):
    sitting = 0
    for item, minutes in zip(agenda.items, agenda.lengths, strict=True):
        sitting = 0 if isinstance(item, Slot) and item.text == "Break" else sitting + minutes
        assert sitting <= LONGEST_SITTING, item


def test_it_keeps_the_order_of_the_course_and_ends_with_the_teams_own_code(agenda):
    lessons = [item for item in agenda.items if isinstance(item, Chapter)]
    assert lessons == [lesson for lesson in COURSE.lessons if lesson in lessons]
    assert agenda.items[-1].link.startswith("#close-with-")


@pytest.mark.parametrize("more", [0, 500])
def test_each_row_of_its_table_starts_when_the_one_before_ends(agenda, more):
    agenda = replace(agenda, items=[*agenda.items, Slot("More", more)])
    elapsed = 0
    for row in timetable(agenda).splitlines()[2:]:
        starts, what, minutes = (cell.strip() for cell in row.strip("|").split("|"))
        assert starts == "{}:{:02}".format(*divmod(elapsed, 60))
        elapsed += int(minutes or 0)
    assert (elapsed == agenda.minutes) == (what == "End") == (not more)
