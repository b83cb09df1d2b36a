"""What a new copy of a course holds."""

import json
import re
from contextlib import suppress
from pathlib import Path

from retrylab.draw.clock import clock_time
from retrylab.draw.names import counted
from retrylab.errors import LabError
from retrylab.learner.chapter import Chapter, next_lesson
from retrylab.learner.files import read_file
from retrylab.learner.git import ignored
from retrylab.learner.links import relink
from retrylab.learner.progress import read_route, read_solved
from retrylab.learner.selection import adapted_notebook, escape_markdown, link_to, unlink_left_out
from retrylab.learner.shipped import NOTEBOOKS, SHIPPED
from retrylab.learner.syllabus import COURSE_FILE, Route, Syllabus

# Learners take the checklist to work, so it is kept correct even if no lesson links to it.
CHECKLIST = "review-checklist.md"
CONTENTS_PAGE = "00-contents.md"
REFERENCES = "Reference: more pitfalls"  # the heading above the lessons' reference pages
JUNK = re.compile(r"\..*|.*~|__pycache__|Thumbs\.db|desktop\.ini")
# The same in any order, or a change of order would outdate the notebooks that learners have solved.
CLOSING = f"---\n\n[The contents]({CONTENTS_PAGE}) give the next lesson {{}}."
OTHER_EDITORS = "*Outside JupyterLab, choose a route with a command such as `retrylab route {}`.*"
REWRITTEN = "*This page is updated as you solve exercises, unless you edit it.*"
# JupyterLab takes two dollar signs for mathematics, escaped or not, unless an element parts them.
DOLLAR = re.compile(r"(`[^`\n]+`)|\\\$")
DIGEST_KEY = "retrylab"  # in a notebook's metadata, where `retrylab check` stores its digest


def course_contents(syllabus: Syllabus, copy: Path | None = None) -> dict[str, bytes]:
    """Build every file of a new copy, or of this one, keyed by its path there."""
    lessons = {page.path.name: _notebook(page, syllabus) for page in syllabus.pages}
    text = b"\n".join(lessons.values()).decode()
    contents = lessons | _pages(text, syllabus) | {CONTENTS_PAGE: contents_page(syllabus, copy)}
    for folder in dict.fromkeys([NOTEBOOKS, syllabus.notebooks]):
        for path in files_in(folder):
            name = path.relative_to(folder)
            # One of ours comes along with the lessons that mention it.
            if folder == syllabus.notebooks or Path(name.parts[0]).stem in text:
                contents[name.as_posix()] = read_file(path)
    return contents


def files_in(notebooks: Path) -> list[Path]:
    """List the supporting files: all but notebooks, junk and what git ignores, such as secrets."""
    # Ours, and a snapshot that is ignored whole, may lie in a repository that is not about them.
    is_ours = notebooks == NOTEBOOKS
    unwanted = set() if is_ours else ignored(notebooks.parent, COURSE_FILE, notebooks.name)
    if notebooks.parent / COURSE_FILE in unwanted:
        unwanted = set()
    return [
        path
        for path in sorted(notebooks.rglob("*"))
        if path.is_file()
        and path not in unwanted
        and path.suffix != ".ipynb"
        and not any(map(JUNK.fullmatch, path.relative_to(notebooks).parts))
    ]


def _notebook(lesson: Chapter, syllabus: Syllabus) -> bytes:
    """Build a lesson with links that work in the copy, and no outputs to spoil a prediction."""
    notebook = adapted_notebook(lesson, syllabus)
    closing = CLOSING.format("on your route" if syllabus.is_ours else "in this edition")
    cell_id = {"id": "what-comes-next"} if notebook.get("nbformat_minor", 0) >= 5 else {}
    notebook["cells"].append({"cell_type": "markdown", "metadata": {}, "source": closing} | cell_id)
    for kept_by_the_author in ("widgets", DIGEST_KEY):
        notebook.setdefault("metadata", {}).pop(kept_by_the_author, None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        else:
            cell["source"] = relink(cell["source"], lesson.path)
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def _pages(lessons: str, syllabus: Syllabus) -> dict[str, bytes]:
    """Build the pages that the lessons link to, as JupyterLab follows no link out of its folder."""
    pages = {}
    wanted = [CHECKLIST, *re.findall(r"\]\(book/([\w-]+\.md)", lessons)]
    for name in wanted:
        path = SHIPPED / "book" / name
        if f"book/{name}" not in pages and path.is_file():
            text = unlink_left_out(path.read_text(encoding="utf-8"), syllabus)
            wanted += re.findall(r"\]\(([\w-]+\.md)", text)
            pages[f"book/{name}"] = relink(text, path).encode()
    return pages


def contents_page(syllabus: Syllabus, copy: Path | None) -> bytes:
    """Build the list of lessons, with the progress and route that this copy has recorded."""
    route = read_route(copy, syllabus) if copy else syllabus.routes[-1]
    try:
        solved = read_solved(copy) if copy else set()
        lesson = next_lesson(route.lessons, solved)
        onward = f"Next: {link_to(lesson)}" if lesson else route.ending
        status = f"**You have solved {route.solved_count(solved)}.** {onward}"
    except LabError as error:
        solved, status = set(), f"**Your progress cannot be shown.** {escape_markdown(str(error))}"
    lines = [f"# {escape_markdown(syllabus.title)}", "", status]
    if not route.is_everything:
        lines += _section(f"Your route: {route.title}", route.lessons, solved)
    if len(syllabus.routes) > 1:
        lines += ["", "## Routes", "", *(_offer(each, route) for each in syllabus.routes)]
        lines += ["", OTHER_EDITORS.format(syllabus.routes[0].slug)]
    for part in syllabus.parts:
        lines += _section(part.title, part.lessons, solved)
    if syllabus.references:
        lines += _section(REFERENCES, syllabus.references, solved)
    page = "\n".join([*lines, "", REWRITTEN, ""])
    return DOLLAR.sub(lambda found: found[1] or f"<span>{found[0]}</span>", page).encode()


def _section(title: str, lessons: list[Chapter], solved: set[str]) -> list[str]:
    items = [f"- {link_to(lesson)}{_mark(lesson, solved)}" for lesson in lessons]
    return ["", f"## {escape_markdown(title)}", "", *items]


def _offer(route: Route, taken: Route) -> str:
    """Describe a route. The JupyterLab extension acts on the link that chooses it."""
    length = counted(len(route.lessons), "lesson")
    with suppress(LabError):  # one broken module must not keep a learner from the other lessons
        length += f", {clock_time(60 * route.minutes)}"
    action = "**✓ Your route**" if route == taken else f"[Take this route](#route-{route.slug})"
    title, about = escape_markdown(route.title), escape_markdown(route.about)
    return f"- **{title}** ({length}) · {action}  \n  {about}".rstrip()


def _mark(lesson: Chapter, solved: set[str]) -> str:
    done, total = len(solved.intersection(lesson.exercises)), len(lesson.exercises)
    if not done:
        return ""
    return " **✓ Solved**" if done == total else f" ({done} of {total} solved)"
