"""The sentence under a lesson's title that says where it can be run."""

import re
from urllib.parse import quote

from retrylab.learner.chapter import Chapter
from retrylab.learner.syllabus import Syllabus

ON_GITHUB = re.compile(
    r"(?:\w+://)?(?:[\w.-]+@)?(?:www\.|ssh\.)?github\.com(?::\d+/|:/?|/)"
    r"(?P<repository>[\w-]+/[\w.-]+?)(?:\.git)?/?",
    re.ASCII | re.IGNORECASE,
)
# Where .binder/postBuild and the dev container put the learner's copy.
COPY = "my-lessons"
HOW_TO_START = "../book/welcome.md#start"
ON_YOUR_MACHINE = f"[on your machine]({HOW_TO_START})"


def where_to_run(chapter: Chapter, syllabus: Syllabus) -> str:
    """Link to Binder and Codespaces if they can get this course, and to the install."""
    name = chapter.path.name
    run = f"**Run this {'page' if chapter in syllabus.references else 'lesson'}**"
    # An edition's repository holds only its own lessons, so neither service could start from it.
    found = ON_GITHUB.fullmatch(syllabus.address_of_retrylab) if syllabus.is_ours else None
    if not found:
        return f"{run} {ON_YOUR_MACHINE}, where it is `{name}`."
    page = quote(f"lab/tree/{COPY}/{name}", safe="")
    binder = f"https://mybinder.org/v2/gh/{found['repository']}/HEAD?urlpath={page}"
    # This link cannot name a file. `quickstart` resumes the reader's codespace, and their progress.
    codespaces = f"https://codespaces.new/{found['repository']}?quickstart=1"
    return (
        f"{run} [on Binder]({binder}), or open `{name}`"
        f" [in Codespaces]({codespaces}) or {ON_YOUR_MACHINE}."
    )
