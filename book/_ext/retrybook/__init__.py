"""The Sphinx extension that turns the lessons and their modules into the site."""

from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

from retrybook import (
    anchors,
    assets,
    causes,
    excerpts,
    inserts,
    lesson_pages,
    quiz,
    reviews,
    routes,
    sharing,
    syllabus,
    unused_styles,
    welcome,
)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_lexer(lesson_pages.CellLexer.name, lesson_pages.CellLexer)
    app.setup_extension("sphinxext.opengraph")
    app.connect("config-inited", syllabus.configure)
    app.connect("config-inited", sharing.configure)
    app.connect("builder-inited", routes.write)
    app.connect("config-inited", quiz.leave_out_if_empty)
    app.connect("env-get-outdated", _every_page)
    app.connect("source-read", lesson_pages.prepare)
    app.connect("source-read", reviews.add)
    app.connect("source-read", inserts.expand)
    app.connect("source-read", anchors.link_pictures, priority=600)
    app.connect("doctree-resolved", anchors.name_headings)
    app.connect("doctree-resolved", causes.add_to_sections)
    app.connect("html-collect-pages", sharing.add_root)
    app.connect("html-page-context", sharing.describe, priority=400)  # before sphinxext-opengraph
    app.connect("html-page-context", sharing.drop_empty_address, priority=900)
    app.connect("html-page-context", anchors.list_sections)
    app.connect("html-page-context", excerpts.add_scripts)
    app.connect("html-page-context", quiz.add_assets)
    app.connect("html-page-context", welcome.add_assets)
    app.connect("html-page-context", syllabus.escape_titles, priority=900)
    app.connect("html-page-context", assets.drop_unused, priority=900)
    app.add_css_file(assets.FIGURE_STYLES, priority=900)
    app.connect("build-finished", assets.write_figure_styles)
    app.connect("build-finished", excerpts.write)
    app.connect("build-finished", unused_styles.remove, priority=900)
    return {"parallel_read_safe": True}


def _every_page(app: Sphinx, env: BuildEnvironment, *_: set[str]) -> set[str]:
    # Pages draw on modules and on other pages' outputs, whose changes Sphinx does not see.
    return env.found_docs
