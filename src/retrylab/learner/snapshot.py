"""A learner's copy keeps a snapshot of the team's edition that it came from.

So its notebooks find their modules wherever the copy is opened, with or without the team's folder.
"""

import os
from pathlib import Path

from retrylab import course
from retrylab.learner.contents import files_in
from retrylab.learner.drafts import place
from retrylab.learner.state import STATE_FOLDER
from retrylab.learner.syllabus import COURSE_FILE, OURS, Syllabus, read_syllabus

SNAPSHOT = Path(STATE_FOLDER, "course")
ORIGIN = "origin"  # a file in a snapshot, with the path of the team's folder


def take_snapshot(syllabus: Syllabus, target: Path) -> None:
    """Make `target` a course's folder with only what teaching needs. Ours needs nothing."""
    if target.resolve() == syllabus.folder:
        return
    wanted = {}
    if not syllabus.is_ours:
        own = [lesson.path for lesson in syllabus.own_lessons]
        own += [lesson.module for lesson in syllabus.lessons]
        for path in [*own, *files_in(syllabus.notebooks), syllabus.folder / COURSE_FILE]:
            if path.is_file():
                wanted[target / path.relative_to(syllabus.folder)] = path.read_bytes()
        wanted[target / ORIGIN] = bytes(syllabus.folder)
    for path, content in wanted.items():
        place(content, path)
    for path in target.rglob("*"):
        # The learner keeps the notebook of a lesson that the team drops, and it must still run.
        still_needed = path.parent == target / "modules" and not course.is_shipped(path.stem)
        if path.is_file() and path not in wanted and not still_needed:
            path.unlink()


def syllabus_of(copy: Path) -> Syllabus:
    """The course that this copy holds."""
    return read_syllabus(copy / SNAPSHOT if (copy / SNAPSHOT / COURSE_FILE).is_file() else OURS)


def origin_of(copy: Path) -> Path | None:
    """The team's folder that this copy was last made from."""
    origin = copy / SNAPSHOT / ORIGIN
    return Path(os.fsdecode(origin.read_bytes())) if origin.is_file() else None


def modules_for(here: Path) -> Path | None:
    """Of the team's own lessons, for a notebook in a learner's copy or in the team's folder."""
    for folder in (here, *here.parents):
        if (folder / STATE_FOLDER).is_dir():
            return folder / SNAPSHOT / "modules"
        if folder.name == "notebooks" and (folder.parent / COURSE_FILE).is_file():
            return folder.parent / "modules"
    return None
