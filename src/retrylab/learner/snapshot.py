"""A learner's copy keeps a snapshot of the team's edition that it came from.

So its notebooks find their modules wherever the copy is opened, with or without the team's folder.
"""

import os
from pathlib import Path

from retrylab import course
from retrylab.errors import LabError
from retrylab.learner.contents import files_in
from retrylab.learner.files import write_atomically
from retrylab.learner.state import STATE_FOLDER
from retrylab.learner.syllabus import COURSE_FILE, OURS, Syllabus, read_syllabus

SNAPSHOT = Path(STATE_FOLDER, "course")
ORIGIN = "origin"  # a file in a snapshot, with the path of the team's folder


def take_snapshot(syllabus: Syllabus, target: Path) -> None:
    """Copy to `target` the files of an edition that teaching needs. Our course needs none."""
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
        write_atomically(content, path)
    for path in target.rglob("*"):
        # The learner keeps the notebook of a lesson that the team drops, and it must still run.
        still_needed = path.parent == target / "modules" and not course.is_shipped(path.stem)
        if path.is_file() and path not in wanted and not still_needed:
            path.unlink()


def syllabus_of(copy: Path) -> Syllabus:
    """Read the course that this copy holds."""
    return read_syllabus(copy / SNAPSHOT if (copy / SNAPSHOT / COURSE_FILE).is_file() else OURS)


def origin_of(copy: Path) -> Path | None:
    """Find the team's folder that this copy was last made from."""
    origin = copy / SNAPSHOT / ORIGIN
    return Path(os.fsdecode(origin.read_bytes())) if origin.is_file() else None


def modules_for(here: Path) -> Path | None:
    """Find a team's `modules/`, from a folder in a learner's copy or in the team's edition."""
    for folder in (here, *here.parents):
        if (folder / STATE_FOLDER).is_dir():
            return folder / SNAPSHOT / "modules"
        if folder.name == "notebooks" and (folder.parent / COURSE_FILE).is_file():
            return folder.parent / "modules"
    return None


def choose_course(named: Path | None, folder: Path) -> tuple[Syllabus, str]:
    """Pick the named course, else the copy's own. Return it with any warning for the learner."""
    origin = origin_of(folder)
    if not (origin and (not named or named.resolve() == origin)):
        syllabus = read_syllabus(named) if named else syllabus_of(folder)
        mistake = _module_error(syllabus)
        return syllabus, mistake and f"A lesson will not run until its module is mended. {mistake}"
    try:
        syllabus = read_syllabus(origin)
        why = _module_error(syllabus)
    except LabError as error:
        why = str(error) if origin.exists() else f"{origin} is gone; name its place with --course."
    if why:  # the team's mistake must not keep a learner from their lessons
        return syllabus_of(folder), f"Your copy stays as it is, and gets no corrections. {why}"
    return syllabus, ""


def _module_error(syllabus: Syllabus) -> str:
    try:
        _ = [chapter.lesson for chapter in syllabus.lessons if chapter.module.is_file()]
    except LabError as error:
        return str(error)
    return ""
