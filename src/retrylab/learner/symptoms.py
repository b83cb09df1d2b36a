"""A lesson's symptoms, each with the section that explains it."""

import re
from collections import Counter
from dataclasses import dataclass

from retrylab.errors import LabError
from retrylab.learner.chapter import EXERCISE, Chapter, read_notebook
from retrylab.learner.links import CODE_BLOCK, myst_id
from retrylab.learner.shipped import NOTEBOOKS

HEADING = re.compile(r"^#{2,3} +(.*?)(?: +#+)? *$", re.MULTILINE)  # the site links to no others
FOLDED = re.compile(r"<details.*?</details>", re.DOTALL)
NOT_SHOWN = re.compile(r"\]\([^)]*\)|</?[a-z][^>]*>|&#?\w+;|\b_+|_+\b")


@dataclass
class Section:
    page: Chapter
    heading: str
    slug: str  # as in a Markdown link to it
    text: str = ""  # its prose, and what its cells print
    explains: bool = True  # unlike an exercise or the closing summary


@dataclass(frozen=True)
class Symptom:
    text: str
    cause: str
    section: Section | None  # None in a lesson with no headings


def symptoms_of(chapter: Chapter) -> list[Symptom]:
    """Raise a `LabError` if a symptom names a heading that none of the pages has."""
    sections = sections_of(chapter)
    # A team's copy of our notebook uses our module, and may have other headings.
    is_reworded = chapter.path.parent != NOTEBOOKS and not chapter.module.is_file()
    symptoms = []
    for text, told in chapter.lesson.symptoms.items():
        cause, heading = (told, "") if isinstance(told, str) else told
        section = section_named(heading, chapter)
        if heading and not section and not is_reworded:
            headings = ", ".join(repr(each.heading) for each in sections) or "none"
            raise LabError(
                f"The symptom {text!r} names the heading {heading!r}, which {chapter.path.name} "
                f"does not have. Its `##` and `###` headings are: {headings}."
            )
        symptoms.append(Symptom(text, cause, section or best_section(f"{text} {cause}", sections)))
    return symptoms


def sections_of(chapter: Chapter) -> list[Section]:
    sections = [Section(chapter, "", "")]
    for cell in read_notebook(chapter.path)["cells"]:
        if cell["cell_type"] == "markdown":
            prose, *rest = HEADING.split(FOLDED.sub("", CODE_BLOCK.sub("", cell["source"])))
            sections[-1].text += f"\n{prose}"
            for heading, prose in zip(rest[::2], rest[1::2], strict=True):
                explains = heading != "Take away"
                sections.append(Section(chapter, heading, _slug(heading), prose, explains))
        elif EXERCISE.match(cell["source"]):
            sections[-1].explains = False
        for output in cell.get("outputs", []):
            sections[-1].text += "".join([*output.get("text", ""), *output.get("traceback", "")])
    seen = Counter([_slug(chapter.title)])
    for section in sections[1:]:  # MyST numbers a repeated heading
        seen[slug := section.slug] += 1
        section.slug += f"-{seen[slug] - 1}" if seen[slug] > 1 else ""
    return sections[1:]


def section_named(name: str, lesson: Chapter) -> Section | None:
    """Find a section of a lesson or its reference pages, by its heading or as `#its-link`."""
    sections = (each for page in lesson.pages for each in sections_of(page))
    slug = _slug(name.lstrip("# "))
    return next((each for each in sections if slug and slug == each.slug), None)


def best_section(text: str, sections: list[Section]) -> Section | None:
    """Choose the section with most of the text's words. Rare and quoted ones count for more."""
    candidates = [each for each in sections if each.explains] or sections
    # Only the start of a word, so that "retries" meets "retried".
    weights = dict.fromkeys(re.findall(r"\b\w{4,5}", text.lower()), 1)
    weights |= dict.fromkeys(re.findall("`(.+?)`", text.lower()), 3)
    texts = [f"{each.heading} {each.text}".lower() for each in candidates]
    holders = {term: sum(term in each for each in texts) for term in weights}
    scores = [sum(weights[t] / holders[t] for t in weights if t in each) for each in texts]
    return candidates[scores.index(max(scores))] if candidates else None


def _slug(heading: str) -> str:
    parts = heading.split("`")  # code is shown as it is written
    parts[::2] = [NOT_SHOWN.sub("", part) for part in parts[::2]]
    return myst_id("".join(parts).replace(" ", "-"))
