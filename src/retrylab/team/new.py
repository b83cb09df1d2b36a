"""`retrylab new`: a folder that a team keeps in its own repository."""

import os
import shlex
import textwrap
from pathlib import Path

from retrylab.errors import LabError
from retrylab.learner.syllabus import COURSE_FILE, read_syllabus

TEMPLATE = Path(__file__).with_name("template")
IGNORED = "_build/\nmy-lessons/\n.ipynb_checkpoints/\n__pycache__/\n"


def new_edition(folder: Path) -> str:
    """Copy the template into `folder`, and return a text that says what to do next."""
    files = {
        folder / path.relative_to(TEMPLATE): path.read_bytes()
        for path in sorted(TEMPLATE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    names = textwrap.wrap(
        ", ".join(each.slug for each in read_syllabus().lessons), 90, break_on_hyphens=False
    )
    listing = "\n#   ".join(names).encode()
    files[folder / COURSE_FILE] = files[folder / COURSE_FILE].replace(b"OUR_LESSONS", listing)
    # Learners get all that is in notebooks/, so one that is there already cannot be shared.
    for path in sorted(TEMPLATE.iterdir()):
        if os.path.lexists(taken := folder / path.name):
            raise LabError(f"{taken} is there already, so nothing was written; name a new folder.")
    if not os.path.lexists(folder / ".gitignore"):
        files[folder / ".gitignore"] = IGNORED.encode()
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise LabError(f"Cannot write in {folder} ({error.strerror}); name another.") from error
    name = shlex.quote(str(folder))
    return (
        f"Made {folder}, with an example lesson. Choose the lessons in its course.toml, and then:\n"
        f"  retrylab check {name}\n  retrylab book {name}\n  retrylab start --course {name}"
    )
