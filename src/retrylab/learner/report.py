"""What `retrylab progress` and `retrylab copy` print."""

import shlex
from pathlib import Path

from retrylab.learner.chapter import next_lesson
from retrylab.learner.snapshot import origin_of
from retrylab.learner.syllabus import Route, Syllabus
from retrylab.learner.working_copy import Changes


def copy_report(folder: Path, syllabus: Syllabus, changes: Changes) -> str:
    lines = [f"Your lessons are in {folder} (files added: {len(changes.added)})."]
    if origin := origin_of(folder):
        lines.append(f"They are those of {syllabus.title}, from {origin}.")
    if changes.updated:
        lines.append("Updated, because you had not edited them (reload any that a tab shows):")
    for name, kept in changes.updated.items():
        lines.append(f"  {name}" + (f" (the one that you ran is now {kept.name})" if kept else ""))
    if changes.outdated:
        lines.append(
            "These have a newer version, but may hold your work and were left as they are.\n"
            "To get one and keep yours beside it, run its line in JupyterLab's terminal:"
        )
    for name in changes.outdated:
        lines.append("  " + shlex.join(["retrylab", "fresh", name, str(folder)]))
    return "\n".join(lines + changes.notes)


def progress_report(route: Route, solved: set[str]) -> str:
    lines = [] if route.is_everything else [f"Your route: {route.title}", ""]
    for lesson in route.lessons:
        done = len(solved.intersection(lesson.exercises))
        mark = "[x]" if done == len(lesson.exercises) else "[ ]"
        count = f"{done}/{len(lesson.exercises)}"
        if not lesson.exercises:
            mark = count = "   "
        lines.append(f"{mark} {count}  {lesson.number:2}  {lesson.title}")

    lines += ["", f"Solved {route.solved_count(solved)}."]
    if lesson_to_do := next_lesson(route.lessons, solved):
        unsolved = ", ".join(name for name in lesson_to_do.exercises if name not in solved)
        lines.append(f"Next: {lesson_to_do.path.name} ({unsolved})")
    else:
        lines.append(f"{route.ending} Try `retrylab audit` on your own code.")
    return "\n".join(lines)
