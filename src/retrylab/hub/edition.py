"""A team's edition, as a hub hands it to its learners."""

from pathlib import Path

from retrylab.errors import LabError
from retrylab.learner.chapter import KINDS, read_notebook, uses
from retrylab.learner.contents import course_contents
from retrylab.learner.snapshot import take_snapshot
from retrylab.learner.syllabus import read_syllabus

SNAPSHOT = ".retrylab-edition"  # in the hub's folder


def share_edition(folder: Path, hub_folder: Path) -> Path | None:
    """Check an edition, and make a snapshot that any user can read. Our course needs none."""
    syllabus, snapshot = read_syllabus(folder), hub_folder.resolve() / SNAPSHOT
    if syllabus.is_ours:
        return None
    if syllabus.folder.is_relative_to(snapshot):
        raise LabError(f"The hub overwrites {snapshot}; name the team's own folder.")
    try:
        # So that a mistake shows now, and not as a learner's server starts or during a lesson.
        course_contents(syllabus)
        for lesson in syllabus.lessons:
            cells = read_notebook(lesson.path)["cells"]
            for kind, pattern in KINDS.items():
                for name in uses(cells, pattern):
                    syllabus.find(name, kind)
        take_snapshot(syllabus, snapshot)
        for path in [snapshot, *snapshot.rglob("*")]:
            path.chmod(0o755 if path.is_dir() else 0o644)
    except OSError as error:
        raise LabError(f"Cannot copy {syllabus.folder} to {snapshot} ({error}).") from error
    return snapshot
