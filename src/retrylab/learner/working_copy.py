"""The learner's own copy of the lessons. Nothing here loses what they typed or ran."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.contents import CONTENTS_PAGE, contents_page, course_contents
from retrylab.learner.files import write_atomically, write_draft
from retrylab.learner.fingerprint import fingerprint, fingerprints, has_outputs
from retrylab.learner.kernels import open_notebooks
from retrylab.learner.manifest import (
    Manifest,
    identify_originals,
    manifest_file,
    read_manifest,
    save_manifest,
)
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.snapshot import SNAPSHOT, take_snapshot
from retrylab.learner.state import STATE_FOLDER
from retrylab.learner.syllabus import Syllabus

OLDER_COURSE = "This Retry Lab is older than one that has used your copy; upgrade it."


@dataclass
class Changes:
    """What happened to a copy. Files are named by their path in it."""

    added: list[str] = field(default_factory=list)
    updated: dict[str, Path | None] = field(default_factory=dict)  # and where the old one is
    outdated: list[str] = field(default_factory=list)  # edited, and the original has changed
    notes: list[str] = field(default_factory=list)


def update_copy(folder: Path, syllabus: Syllabus) -> Changes:
    """Add the files that are missing, and replace each outdated one that was not edited."""
    inside = any(folder.is_relative_to(each) for each in (NOTEBOOKS, syllabus.notebooks))
    if inside or (folder == syllabus.folder and not syllabus.is_ours):
        raise LabError(f"{folder} is among the course's originals; choose another folder.")
    contents = course_contents(syllabus)
    with _writing_in(folder):
        take_snapshot(syllabus, folder / SNAPSHOT)
        return _apply(folder, contents, syllabus)


def update_contents_page(folder: Path, syllabus: Syllabus) -> str:
    """Show the latest progress on the contents page. Return why it is out of date, if it is."""
    try:
        with _writing_in(folder):
            changes = _apply(folder, {}, syllabus)
    except LabError as error:
        return str(error)
    edited = f"You have edited it. Rename `{CONTENTS_PAGE}`, and your next solve makes a new one."
    return " ".join(changes.notes or [edited] * len(changes.outdated))


def _apply(folder: Path, contents: dict[str, bytes], syllabus: Syllabus) -> Changes:
    # Progress is read under the lock, so the last of two notebooks to write shows both solves.
    contents = contents | {CONTENTS_PAGE: contents_page(syllabus, folder)}
    changes = Changes([name for name in contents if not os.path.lexists(folder / name)])
    for name in changes.added:
        write_atomically(contents[name], folder / name)
    _correct(folder, contents, changes)
    return changes


def _correct(folder: Path, contents: dict[str, bytes], changes: Changes) -> None:
    """Replace each outdated file that was not edited, and list the others in `changes`."""
    latest = fingerprints(contents)
    try:
        manifest, trusted = read_manifest(folder), True
    except LabError as error:
        manifest, trusted = Manifest(), False
        changes.notes.append(f"No file was updated. {error}")
    manifest.originals |= {name: latest[name] for name in changes.added}
    if manifest.is_newer:
        changes.notes.append(f"No file was updated. {OLDER_COURSE}")
        save_manifest(manifest, folder)
        return

    if any(name.endswith(".ipynb") for name in changes.added):  # one may have been renamed
        former = [name for name in manifest.originals if name.endswith(".ipynb")]
        if kept := [name for name in former if name not in latest and (folder / name).exists()]:
            changes.notes.append(
                f"Not in the course any more, and kept with your work: {', '.join(kept)}."
            )

    found = {name: _found(folder, name) for name in latest if name not in changes.added}
    originals = manifest.originals = identify_originals(found, manifest, latest)
    stale = [name for name in found if originals[name] != latest[name]]
    unedited = [name for name in stale if trusted and found[name] == originals[name]]
    changes.outdated = [name for name in stale if name not in unedited]
    if not trusted:
        return
    try:
        # First, because a half-updated copy no longer shows which release it came from.
        save_manifest(manifest, folder)
        for name in unedited:
            if _update(folder, name, contents[name], manifest, changes):
                originals[name] = latest[name]
        save_manifest(manifest, folder)
    except OSError as error:
        changes.notes.append(f"Cannot write {manifest_file(folder)} ({error.strerror}).")


def _update(folder: Path, name: str, content: bytes, manifest: Manifest, changes: Changes) -> bool:
    # Its tab may hold typing that is not saved yet.
    if name.endswith(".ipynb") and (folder / name).resolve() in open_notebooks():
        changes.notes.append(
            f"{name} has a newer version, but is open in JupyterLab; close it, shut down its "
            "kernel and run `retrylab copy`, or get it when you next start."
        )
        return False
    try:
        kept = _replace(content, folder / name)
    except OSError as error:
        changes.notes.append(f"Cannot update {name} ({error.strerror}); check its folder.")
        return False
    changes.updated[name] = kept
    # Read again, because an editor takes no lock and may have saved since.
    with suppress(OSError):
        old = kept.read_bytes()
        if fingerprint(name, old) == manifest.originals[name] and not has_outputs(name, old):
            kept.unlink()
            changes.updated[name] = None
    return True


def refresh(folder: Path, wanted: str, syllabus: Syllabus) -> Changes:
    """Put a fresh copy of one lesson or supporting file in `folder`, and keep the old one."""
    contents = course_contents(syllabus, folder)
    name = _find_file(wanted, list(contents), syllabus, folder)
    target, changes = folder / name, Changes()
    with _writing_in(folder):
        if os.path.lexists(target):
            changes.updated[name] = _replace(contents[name], target)
        else:
            write_atomically(contents[name], target)
            changes.updated[name] = None
        try:
            manifest = read_manifest(folder)
        except LabError as error:
            changes.notes.append(str(error))
        else:
            if manifest.is_newer:
                changes.notes.append(OLDER_COURSE)
            manifest.originals |= fingerprints({name: contents[name]})
            save_manifest(manifest, folder)
    if target.resolve() in open_notebooks():
        changes.notes.append("If its tab is open, choose File > Reload Notebook from Disk.")
    return changes


def _found(folder: Path, name: str) -> str | None:
    """Fingerprint the learner's file. None if it cannot be read, or is behind a link."""
    path = folder.resolve() / name
    with suppress(OSError):
        if path.is_file() and path.resolve() == path:
            return fingerprint(name, path.read_bytes())
    return None


def _find_file(wanted: str, names: list[str], syllabus: Syllabus, folder: Path) -> str:
    for lesson in syllabus.lessons:
        path, numbers = lesson.path, filter(None, [lesson.number, lesson.number.lstrip("0")])
        if Path(wanted).name in (path.name, path.stem, lesson.slug, *numbers):
            return path.name
    for name in names:
        if Path(wanted).match(name) or Path(wanted).absolute() == folder / name:
            return name
    known = ", ".join(name.removesuffix(".ipynb") for name in names)
    raise LabError(
        f"There is no lesson or file {wanted!r}; give a lesson's number, or one of: {known}."
    )


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        with FileLock(folder / STATE_FOLDER / "copy.lock"):
            yield
    except OSError as error:
        raise LabError(
            f"Cannot put the lessons in {folder} ({error.strerror}); "
            "choose a folder that you can write to."
        ) from error


def _replace(content: bytes, target: Path) -> Path:
    """Put `content` at `target`, keep the old file beside it, and return the old one's path."""
    # A notebook must still open, and an old module must not turn up in an audit of its package.
    suffix = ".ipynb" if target.suffix == ".ipynb" else ""
    stem = target.name.removesuffix(suffix)
    names = (target.with_name(f"{stem}.old-{n}{suffix}") for n in itertools.count(1))
    kept = next(path for path in names if not os.path.lexists(path))
    new = write_draft(content, target)
    try:
        os.link(target, kept, follow_symlinks=False)  # so that `target` is never missing
    except (OSError, NotImplementedError):
        target.rename(kept)
    new.replace(target)
    return kept
