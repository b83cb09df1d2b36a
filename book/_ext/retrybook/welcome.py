"""What the welcome page takes from the course: its length, its example, its routes and parts."""

from markupsafe import Markup
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

from retrybook import predictions
from retrybook.agendas import LESSONS
from retrybook.blocks import block
from retrybook.quiz import quiz_of
from retrybook.tables import table
from retrylab.learner.selection import escape_markdown, link_to
from retrylab.learner.syllabus import Syllabus


def title(syllabus: Syllabus) -> str:
    return f"# {escape_markdown(syllabus.title)}"


def way_in(syllabus: Syllabus) -> str:
    return block("way_in", syllabus=syllabus, quiz=quiz_of(syllabus))


def example(syllabus: Syllabus) -> str:
    asked = predictions.example()
    pictures = ("".join(each.get("data", {}).get("text/html", "")) for each in asked.outputs)
    if not (run := "".join(pictures)):
        raise ExtensionError(f"{asked.name} has no stored timeline: run `make record`.")
    lesson = next((each for each in syllabus.lessons if each.path == asked.notebook), None)
    return block("example", asked=asked, run=Markup(run), lesson=lesson)


def routes(syllabus: Syllabus) -> str:
    return block("routes", syllabus=syllabus, quiz=quiz_of(syllabus))


def parts(syllabus: Syllabus) -> str:
    """Tabulate the parts with their outcomes, or with their lessons if any has no outcome."""
    if all(part.outcome for part in syllabus.parts):
        rows = [
            [
                f"[{escape_markdown(p.title)}]({LESSONS}{p.lessons[0].path.name})",
                escape_markdown(p.outcome),
            ]
            for p in syllabus.parts
        ]
        return table(["Part", "Afterwards you can"], rows)
    rows = [
        [escape_markdown(p.title), " · ".join(link_to(lesson, LESSONS) for lesson in p.lessons)]
        for p in syllabus.parts
    ]
    return table(["Part", "Lessons"], rows)


def add_assets(app: Sphinx, page: str, *_: object) -> None:
    if page == app.config.root_doc:
        for name in ("asking.css", "welcome.css"):
            app.add_css_file(name)
        app.add_js_file("welcome.js", loading_method="defer")
