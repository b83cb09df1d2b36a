"""The facilitator's page as HTML. All text is escaped."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from retrylab.draw.markup import prose
from retrylab.hub.room import STUCK_AFTER_TRIES, Room
from retrylab.learner.chapter import Chapter

DASH = "\N{EN DASH}"


def lesson_ranges(solved: Mapping[Chapter, int]) -> list[str]:
    """List the solved lessons' numbers, joining consecutive ones so that they fit on one line."""
    labels: list[str] = []
    last = ""
    for chapter, count in solved.items():
        number, whole = chapter.number or chapter.slug, count == len(chapter.exercises)
        if not whole:
            labels.append(f"{number} ({count} of {len(chapter.exercises)})")
        elif last and chapter.number and int(number) == int(last) + 1:
            labels[-1] = f"{labels[-1].partition(DASH)[0]}{DASH}{number}"
        else:
            labels.append(number)
        last = chapter.number if whole else ""
    return labels


_templates = Environment(
    loader=PackageLoader("retrylab.hub", "page"), autoescape=True, undefined=StrictUndefined
)
_templates.filters.update(prose=prose, lesson_ranges=lesson_ranges)
_templates.globals.update(stuck_after=STUCK_AFTER_TRIES)


def render_room(room: Room, *, names: bool, answers: bool) -> str:
    """Render the part that changes. What is switched off is left out, and not merely hidden."""
    return _templates.get_template("room.html").render(room=room, names=names, answers=answers)


def render_page(room: Room, **values: Any) -> str:
    return _templates.get_template("page.html").render(room=room, **values)
