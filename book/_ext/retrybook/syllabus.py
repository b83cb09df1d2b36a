"""The course that is being built: its title, and its lessons in the table of contents."""

import functools
import html
import os
from pathlib import Path
from typing import Any

import yaml
from sphinx.application import Sphinx
from sphinx.config import Config

from retrylab.learner.chapter import Chapter
from retrylab.learner.contents import REFERENCES
from retrylab.learner.syllabus import COURSE_FILE, Syllabus, read_syllabus

AS_IN_JUPYTERLAB = ("strikethrough", "tasklist")
ONLY_STYLE = ("myst.header", "myst.strikethrough", "misc.highlighting_failure")

_read = functools.cache(read_syllabus)


def course_of(app: Sphinx) -> Syllabus:
    """Read the source's course.toml, or else that of the edition that `retrylab book` names."""
    source = Path(app.srcdir)
    return _read(source if (source / COURSE_FILE).exists() else Path(os.environ["RETRYLAB_COURSE"]))


def lesson_on(app: Sphinx, page: str) -> Chapter | None:
    """Find the lesson or the reference page that this page shows, if it shows one."""
    return next((each for each in course_of(app).pages if page == docname(each)), None)


def docname(page: Chapter) -> str:
    return f"notebooks/{page.path.stem}"


def configure(app: Sphinx, config: Config) -> None:
    syllabus = course_of(app)
    config.html_title = syllabus.title.replace("`", "")
    # The theme writes this one into the page as it is.
    config.html_theme_options["logo"] = {"text": html.escape(config.html_title)}
    if not syllabus.is_ours:  # JupyterLab, where a team writes, takes all of these
        config.myst_enable_extensions = {*config.myst_enable_extensions, *AS_IN_JUPYTERLAB}
        config.suppress_warnings = [*config.suppress_warnings, *ONLY_STYLE]

    contents = yaml.safe_load(Path(app.srcdir, config.external_toc_path).read_bytes())
    # Sphinx counts from 1, and pages name a lesson by the number of its file.
    numbers = [int(lesson.number or 0) for lesson in syllabus.lessons]
    contents["parts"][1:1] = [
        {
            "caption": part.title.replace("`", ""),
            "numbered": int(numbers == list(range(1, len(numbers) + 1))),
            "chapters": [{"file": docname(lesson)} for lesson in part.lessons],
        }
        for part in syllabus.parts
    ]
    if references := [{"file": docname(page)} for page in syllabus.references]:
        contents["parts"].append({"caption": REFERENCES, "chapters": references})
    whole = Path(app.doctreedir, "toc.yml").resolve()
    whole.parent.mkdir(parents=True, exist_ok=True)
    whole.write_text(yaml.safe_dump(contents), encoding="utf-8")
    config.external_toc_path = whole.as_posix()


def escape_titles(app: Sphinx, page: str, _: str, context: dict[str, Any], *__: Any) -> None:
    """Escape the titles that the theme writes into a page as they are."""
    for name in ("root_title", "pagetitle"):
        context[name] = html.escape(context.get(name, ""))
    if page == "search":
        context["title"] = html.escape(app.config.html_title)
