"""What a `course.toml` says: ours, or that of a team's edition. book/team.md describes the file."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from retrylab import course
from retrylab.draw.names import counted
from retrylab.errors import LabError
from retrylab.learner.chapter import Chapter, read_chapter, slug_of
from retrylab.learner.links import section_ids
from retrylab.learner.remotes import public_address, remote_of, remote_of_retrylab
from retrylab.learner.shipped import NOTEBOOKS, SHIPPED
from retrylab.learner.toml_table import Value, one_of, read_toml

T = TypeVar("T")

OURS = SHIPPED
COURSE_FILE = "course.toml"
LEAST_SLACK = 0.1  # of an agenda's length
SLUG = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
EVERYTHING = "everything"
TAKEN_SLUGS = (EVERYTHING, "quiz")  # the site's quiz makes a route of its own


@dataclass(frozen=True)
class Part:
    title: str
    outcome: str
    lessons: list[Chapter]


@dataclass(frozen=True)
class Route:
    slug: str
    title: str
    about: str
    lessons: list[Chapter]

    @property
    def minutes(self) -> int:
        return sum(chapter.lesson.minutes for chapter in self.lessons)

    @property
    def is_everything(self) -> bool:
        return self.slug == EVERYTHING

    @property
    def ending(self) -> str:
        return f"That is the {'whole course' if self.is_everything else 'end of your route'}."

    def solved_count(self, solved: set[str]) -> str:
        """Return a text such as "2 of 22 exercises", or "1 of 3 exercises on your route"."""
        exercises = {name for lesson in self.lessons for name in lesson.exercises}
        count = f"{len(exercises & solved)} of {counted(len(exercises), 'exercise')}"
        return count if self.is_everything else f"{count} on your route"


@dataclass(frozen=True)
class Slot:
    text: str
    minutes: int
    link: str = ""


@dataclass(frozen=True)
class Agenda:
    title: str
    minutes: int
    about: str
    items: list[Chapter | Slot]

    @property
    def lengths(self) -> list[int]:
        return [(item if isinstance(item, Slot) else item.lesson).minutes for item in self.items]

    @property
    def slack(self) -> int:
        return self.minutes - sum(self.lengths)

    @property
    def is_tight(self) -> bool:
        return self.slack < self.minutes * LEAST_SLACK


@dataclass(frozen=True)
class Syllabus:
    folder: Path
    title: str
    repository: str  # that holds the folder
    retrylab_repository: str
    parts: list[Part]
    agendas: list[Agenda]
    routes: list[Route]  # the last is always the whole course
    site_url: str

    @property
    def is_ours(self) -> bool:
        return self.folder == OURS

    @property
    def repairs(self) -> Path:
        return self.folder / "repairs"

    @property
    def notebooks(self) -> Path:
        return self.folder / "notebooks"

    @property
    def modules(self) -> Path:
        return self.folder / "modules"

    @property
    def lessons(self) -> list[Chapter]:
        return [lesson for part in self.parts for lesson in part.lessons]

    @property
    def references(self) -> list[Chapter]:
        return [page for lesson in self.lessons for page in lesson.references]

    @property
    def pages(self) -> list[Chapter]:
        """Every notebook: the lessons, and then their reference pages."""
        return [*self.lessons, *self.references]

    @property
    def own_lessons(self) -> list[Chapter]:
        """The lessons that do not come with Retry Lab."""
        return [lesson for lesson in self.lessons if lesson.path.parent != NOTEBOOKS]

    @cached_property
    def address_of_retrylab(self) -> str:
        setting = self.retrylab_repository or (self.repository if self.is_ours else "")
        return setting or remote_of_retrylab()

    @cached_property
    def address_of_edition(self) -> str:
        """The git address of a team's edition. Empty for our own course."""
        if self.is_ours:
            return ""
        # In a clone of Retry Lab, the remote is ours, and has no such folder.
        in_our_clone = self.folder.is_relative_to(OURS)
        return self.repository or ("" if in_our_clone else remote_of(self.folder))

    def find(self, name: str, kind: type[T]) -> T:
        return course.find(name, kind, self.modules)


def read_syllabus(folder: Path = OURS) -> Syllabus:
    folder = (folder.parent if folder.name == COURSE_FILE else folder).resolve()
    if not (folder / COURSE_FILE).is_file():
        raise LabError(
            f"There is no {COURSE_FILE} in {folder}; name the folder that holds one, "
            "or make one with `retrylab new DIR`."
        )
    file = read_toml(folder / COURSE_FILE)
    title, repository, retrylab_repository, parts, agendas, routes, site_url = file.table(
        "title", "repository", "retrylab_repository", "parts", "agendas", "routes", "site_url"
    )
    chosen: dict[str, Chapter] = {}
    planned = agendas.items("[[agendas]] tables") if agendas.content not in (None, []) else ()
    return Syllabus(
        folder,
        title.text(),
        _address(repository),
        _address(retrylab_repository),
        [_part(part, folder, chosen) for part in parts.items("one or more [[parts]] tables")],
        [_agenda(agenda, chosen) for agenda in planned],
        _routes(routes, chosen),
        _site_url(site_url),
    )


def _site_url(value: Value) -> str:
    address = value.text(optional=True)
    if address and not re.fullmatch(r"https?://[^\s@?#<>\"'\\]+", address):
        value.fail(
            "is not the address of a site; expected one such as https://example.com/course/, "
            "with no password"
        )
    return address


def _address(value: Value) -> str:
    address = value.text(optional=True)
    if address != public_address(address):
        # Not quoted, in case it holds a token.
        value.fail(
            "is not an address that a page can show; expected one such as "
            "https://example.com/team/repo.git or git@example.com:team/repo.git, with no password"
        )
    return address


def _part(value: Value, folder: Path, chosen: dict[str, Chapter]) -> Part:
    title, outcome, names = value.table("title", "outcome", "lessons")
    part = Part(title.text(), outcome.text(optional=True), [])
    for name in names.items('a list of lessons, such as ["first-result", "states"]'):
        lesson = _lesson(name, folder)
        for other in chosen.values():
            if other.slug == lesson.slug:
                name.fail(f"lists {lesson.slug} a second time; expected each lesson once")
            if lesson.number and lesson.number.lstrip("0") == other.number.lstrip("0"):
                name.fail(
                    f"is {lesson.path.name}, which has the number of {other.path.name}; "
                    "give your own notebook another number, or none"
                )
        chosen[lesson.slug] = lesson
        part.lessons.append(lesson)
    return part


def _lesson(name: Value, folder: Path) -> Chapter:
    own = sorted(folder.glob("notebooks/[!.]*.ipynb"))
    known = {slug_of(path): path for path in [*sorted(NOTEBOOKS.glob("[0-9]*.ipynb")), *own]}
    if not isinstance(name.content, str) or name.content not in known:
        name.fail_expecting(f"the name of a lesson: {one_of(str(name.content), known)}")
    if len(twins := [path.name for path in own if slug_of(path) == name.content]) > 1:
        name.fail(f"could be {' or '.join(twins)}; expected one notebook of that name")
    if not SLUG.fullmatch(name.content):
        name.fail_expecting("lower-case words joined by hyphens, so rename the notebook too")
    lesson = read_chapter(known[name.content], folder / "modules")
    if not (lesson.module.is_file() or course.is_shipped(lesson.module.stem)):
        name.fail(f"has a notebook and no module; expected modules/{lesson.module.name}")
    return lesson


def _routes(value: Value, chosen: dict[str, Chapter]) -> list[Route]:
    """Read the routes. With none named, take each of ours that has all of its lessons here."""
    if value.content is None:
        ours = read_toml(OURS / COURSE_FILE).content["routes"]
        value = replace(value, content=[r for r in ours if set(r["lessons"]) < set(chosen)])
    routes: list[Route] = []
    for table in value.items("[[routes]] tables") if value.content != [] else ():
        slug, title, about, names = table.table("slug", "title", "about", "lessons")
        if not (isinstance(slug.content, str) and SLUG.fullmatch(slug.content)):
            slug.fail_expecting('lower-case words joined by hyphens, such as "on-call"')
        if slug.content in (taken := [*(route.slug for route in routes), *TAKEN_SLUGS]):
            slug.fail_expecting(f"one that no other route has, so none of {', '.join(taken)}")
        if title.text().lower() in (EVERYTHING, *(route.title.lower() for route in routes)):
            title.fail_expecting("one that no other route has")
        route = Route(slug.content, title.text(), about.text(optional=True), [])
        for name in names.items('a list of lessons, such as ["first-result", "states"]'):
            if not (isinstance(name.content, str) and name.content in chosen):
                name.fail_expecting(f"a lesson from [[parts]]: {one_of(str(name.content), chosen)}")
            if chosen[name.content] in route.lessons:
                name.fail(f"lists {name.content} a second time; expected each lesson once")
            route.lessons.append(chosen[name.content])
        routes.append(route)
    return [*routes, Route(EVERYTHING, "Everything", "Every lesson, in order.", [*chosen.values()])]


def _agenda(value: Value, chosen: dict[str, Chapter]) -> Agenda:
    title, minutes, about, items = value.table("title", "minutes", "about", "items")
    agenda = Agenda(title.text(), minutes.minutes(), about.text(optional=True), [])
    slot = 'a table such as { text = "Break", minutes = 10 }'
    for item in items.items(f"a list in which each is a lesson, or {slot}"):
        if isinstance(item.content, dict):
            agenda.items.append(_slot(item))
        elif isinstance(item.content, str) and item.content in chosen:
            agenda.items.append(chosen[item.content])
        else:
            item.fail_expecting(
                f"{slot}, or a lesson from [[parts]]: {one_of(str(item.content), chosen)}"
            )
    return agenda


def _slot(value: Value) -> Slot:
    text, minutes, link = value.table("text", "minutes", "link")
    address = link.text(optional=True)
    if address and not re.fullmatch(r"https?://[^\s<>\\]+", address):
        sections = [f"#{name}" for name in section_ids(SHIPPED / "book/workshop.md")]
        if address not in sections:
            link.fail_expecting(
                f"a URL, or a section of the workshop's page: {one_of(address, sections)}"
            )
    return Slot(text.text(), minutes.minutes(), address)
