"""The workshop's agendas, as tables with a clock."""

import html

from retrybook.tables import table
from retrylab.learner.chapter import Chapter
from retrylab.learner.selection import escape_markdown, link_to
from retrylab.learner.syllabus import Agenda, Slot, Syllabus

LESSONS = "../notebooks/"


def agendas(syllabus: Syllabus) -> str:
    sections = [
        f"### {escape_markdown(each.title)}\n\n{escape_markdown(each.about)}\n\n{timetable(each)}"
        for each in syllabus.agendas
    ]
    planned = [item for each in syllabus.agendas for item in each.items]
    if later := [lesson for lesson in syllabus.lessons if lesson not in planned]:
        rows = [[c.number, link_to(c, LESSONS), str(c.lesson.minutes)] for c in later]
        sections += [
            "### On no agenda\n\nAttendees can take these alone, or in another workshop.",
            table(["Lesson", "Title", "Minutes"], rows),
        ]
    return "\n\n".join(sections)


def timetable(agenda: Agenda) -> str:
    rows, elapsed = [], 0
    for item, minutes in zip(agenda.items, agenda.lengths, strict=True):
        rows.append([_clock(elapsed), _what(item), str(minutes)])
        elapsed += minutes
    if agenda.slack > 0:
        rows.append([_clock(elapsed), "Slack, for whatever ran over", str(agenda.slack)])
    end = "End" if agenda.slack >= 0 else f"End, {-agenda.slack} minutes late"
    rows.append([_clock(max(elapsed, agenda.minutes)), end, ""])
    return table(["Starts", "What", "Minutes"], rows)


def _what(item: Chapter | Slot) -> str:
    if isinstance(item, Chapter):
        return f"Lesson {item.number}".strip() + f": {link_to(item, LESSONS)}"
    text = escape_markdown(item.text)
    if item.link.startswith("#"):
        return f"[{text}]({item.link})"
    # In a Markdown link, MyST would escape each & twice.
    return f'<a href="{html.escape(item.link)}">{text}</a>' if item.link else text


def _clock(minutes: int) -> str:
    return f"{minutes // 60}:{minutes % 60:02}"
