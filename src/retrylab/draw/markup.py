"""Templates, and the object that shows their HTML in a notebook. All text is escaped."""

import functools
import re
from dataclasses import dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, String

_TOKEN_TAGS: Any = ((Keyword, "b"), (String, "u"), (Comment, "i"))


def prose(text: str) -> Markup:
    """Escape plain text, and show what is in `backticks` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def highlighted_lines(source: str) -> list[Markup]:
    # Three one-letter tags, because an explorer's page holds dozens of listings.
    lines = [Markup()]
    for token, text in PythonLexer(stripnl=False).get_tokens(source.rstrip()):
        tag = next((tag for kind, tag in _TOKEN_TAGS if token in kind), None)
        for index, part in enumerate(text.split("\n")):
            lines += [Markup()] * (index > 0)
            lines[-1] += Markup("<{0}>{1}</{0}>").format(tag, part) if tag and part else part
    return [Markup(line.replace(Markup("</u><u>"), "")) for line in lines[:-1]]


_templates = Environment(
    loader=PackageLoader("retrylab.draw"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(prose=prose, highlighted_lines=highlighted_lines)


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(f"{template}.html").render(values))


@functools.cache
def _style(name: str) -> str:
    css = files("retrylab.draw").joinpath("styles", f"{name}.css").read_text("utf-8")
    return " ".join(re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL).split())


def style_sheet(*names: str) -> str:
    return " ".join(map(_style, ("base", *names)))


@dataclass(frozen=True, repr=False)
class Figure:
    """A picture, and the same in text for terminals and for nbval's diffs."""

    body: Markup
    text: str
    styles: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return self.text

    @property
    def html(self) -> str:
        """The HTML without its style, as it is stored. The site has one style sheet for all."""
        return f'<div class="rl tex2jax_ignore mathjax_ignore">\n{self.body}\n</div>'

    @property
    def style(self) -> Markup:
        return Markup(f"<style>{style_sheet(*self.styles)}</style>")

    def save(self, path: str | PathLike[str], title: str) -> None:
        """Write it to one HTML file, which loads nothing else."""
        page = render("page", title=title, style=self.style, body=Markup(self.html))
        Path(path).write_text(page, "utf-8", "backslashreplace")

    def _repr_html_(self) -> str:
        return "\n".join([self.style, self.html])
