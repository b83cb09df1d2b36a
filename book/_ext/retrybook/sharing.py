"""What a search engine or a chat program reads of a page: title, description and social tags."""

import functools
import html
import os
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import ConfigError
from sphinx.util.docutils import new_document
from sphinxext import opengraph

from retrybook.syllabus import course_of
from retrylab.learner.chapter import slug_of

DESCRIPTIONS = "book/descriptions.toml"
ADDRESS_VARIABLE = "RETRYLAB_SITE_URL"
LONGEST_DESCRIPTION = 160  # about what a search engine shows
PICTURE = "_static/social.png"
PICTURE_TAGS = {
    "og:image:width": "1200",
    "og:image:height": "630",
    "og:image:alt": "A timeline of a Celery task, from its caller to a worker and back",
}


def configure(app: Sphinx, config: Config) -> None:
    address = os.environ.get(ADDRESS_VARIABLE) or course_of(app).site_url
    Path(app.outdir, "sitemap.xml").unlink(missing_ok=True)  # an earlier build's
    if not address:
        return
    if not address.startswith(("https://", "http://")):
        raise ConfigError(f"{ADDRESS_VARIABLE} must be an address such as https://example.com/lab/")
    config.html_baseurl = f"{address.removesuffix('/index.html').rstrip('/')}/"
    app.setup_extension("sphinx_sitemap")  # only here, since it warns where there is no address
    config.sitemap_url_scheme = "{link}"
    config.sitemap_excludes = ["index.html", "search.html"]


def add_root(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    yield "index", {}, "redirect.html"


def describe(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None
) -> None:
    """Set the page's title and description, and the fields that sphinxext-opengraph reads."""
    shown = app.config.root_doc if page == "index" else page
    title, description = _title_and_description(app, shown, context.get("body", ""))
    course, address = app.config.html_title, app.config.html_baseurl
    context["head_title"] = title if course in title else f"{title} — {course}"
    context["pageurl"] = address and f"{address}{shown}.html"
    fields = {
        "og:title": title,
        "og:description": description,
        "og:site_name": course,
        "og:url": context["pageurl"],
        "og:image": address + PICTURE if address else context["pathto"](PICTURE, resource=True),
        **PICTURE_TAGS,
    }
    # The extension escapes only quotation marks.
    context["meta"] = (context.get("meta") or {}) | {k: html.escape(v) for k, v in fields.items()}
    context["metatags"] = context.get("metatags", "") + (
        f'<meta name="description" content="{html.escape(description)}" />\n'
        '<meta name="twitter:card" content="summary_large_image" />\n'
        + ('<meta name="robots" content="noindex" />\n' if page == "search" else "")
    )
    if not doctree:  # the extension skips a page that has no source
        context.setdefault("title", "")
        opengraph.html_page_context(app, page, template, context, new_document(page))


def drop_empty_address(app: Sphinx, page: str, _: str, context: dict[str, Any], *__: Any) -> None:
    context["metatags"] = context["metatags"].replace(opengraph.make_tag("og:url", ""), "")


def _title_and_description(app: Sphinx, page: str, body: str) -> tuple[str, str]:
    syllabus = course_of(app)
    teams = {
        f"notebooks/{lesson.path.stem}" for lesson in syllabus.own_lessons if not syllabus.is_ours
    }
    written = _descriptions(Path(app.srcdir)).get(slug_of(Path(page)))
    if page == app.config.root_doc and not syllabus.is_ours:
        lessons = ", ".join(lesson.title.replace("`", "") for lesson in syllabus.lessons)
        title, description = app.config.html_title, f"Hands-on lessons on Celery: {lessons}."
    elif written and page not in teams:
        return written["title"], written["description"]
    else:
        title = app.env.titles[page].astext()
        description = _opening(body) or f"{title}: part of a hands-on course on Celery."
    title = title if "Celery" in title else f"{title}: Celery in practice"
    return title, textwrap.shorten(description, LONGEST_DESCRIPTION, placeholder="…")


@functools.cache
def _descriptions(source: Path) -> dict[str, dict[str, str]]:
    return tomllib.loads((source / DESCRIPTIONS).read_text(encoding="utf-8"))


def _opening(body: str) -> str:
    """Return the first paragraph, unless it comes after code and so could give a result away."""
    first = BeautifulSoup(body, "html.parser").select_one("section > :is(p, .cell)")
    return first.text if first and first.name == "p" else ""
