"""The parts of the welcome page and the quiz that Markdown cannot express. All text is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from retrylab.draw.clock import clock_time
from retrylab.draw.markup import prose, render
from retrylab.draw.names import counted
from retrylab.hub.activity import choice_id
from retrylab.learner.chapter import Chapter


def duration(minutes: int) -> str:
    """Give a length in minutes or, from an hour and a half, to the nearest half hour."""
    return counted(minutes, "minute") if minutes < 90 else f"{round(minutes / 30) / 2:g} hours"


def _address(lesson: Chapter) -> str:
    return f"../notebooks/{lesson.path.stem}.html"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    address=_address, choice_id=choice_id, counted=counted, duration=duration, prose=prose
)
_templates.globals.update(clock_time=clock_time, render=render)


def block(template: str, **values: Any) -> str:
    """Fill in a template, and wrap it for a Markdown page."""
    html = _templates.get_template(f"{template}.html").render(values)
    return f"```{{raw}} html\n{html.replace('`', '&#96;')}\n```"  # or a title could end the fence
