"""The learner's own copy of the lessons. Nothing here loses what they typed or ran."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.contents import course_contents
from retrylab.learner.drafts import draft, place
from retrylab.learner.fingerprint import fingerprint, fingerprints, holds_a_run
from retrylab.learner.kernels import open_notebooks
from retrylab.learner.manifest import (
    Manifest,
    installed_release,
    likely_originals,
    manifest_file,
    past_releases,
    read_manifest,
)
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.learner.snapshot import SNAPSHOT, origin_of, syllabus_of, take_snapshot
from retrylab.learner.state import STATE_FOLDER, find_copy
from retrylab.learner.syllabus import Syllabus, read_syllabus

DEFAULT_FOLDER = "my-lessons"
OLDER_COURSE = "This Retry Lab is older than one that has used your copy; upgrade it."


@dataclass
class Changes:
    """What happened to a copy. Files are named by their path in it."""

    added: list[str] = field(default_factory=list)
    updated: dict[str, Path | None] = field(default_factory=dict)  # and where the old one is
    outdated: list[str] = field(default_factory=list)  # edited, and the original has changed
    notes: list[str] = field(default_factory=list)


def choose_folder(named: Path | None) -> Path:
    """The folder that was named, else the copy around the working directory, else the default."""
    return (named or find_copy(Path.cwd()) or Path(DEFAULT_FOLDER)).resolve()


def require_copy(folder: Path) -> None:
    if not (folder / STATE_FOLDER).is_dir():
        raise LabError(
            f"{folder} holds no copy of the lessons; name the folder that does, "
            "or make one with `retrylab start`."
        )


def choose_course(named: Path | None, folder: Path) -> tuple[Syllabus, str]:
    """The course that was named, else the copy's own. And what is wrong with the latest, if so."""
    origin = origin_of(folder)
    if not (origin and (not named or named.resolve() == origin)):
        syllabus = read_syllabus(named) if named else syllabus_of(folder)
        mistake = _mistake_in_modules(syllabus)
        return syllabus, mistake and f"A lesson will not run until its module is mended. {mistake}"
    try:
        syllabus = read_syllabus(origin)
        why = _mistake_in_modules(syllabus)
    except LabError as error:
        why = str(error) if origin.exists() else f"{origin} is gone; name its place with --course."
    if why:  # the team's mistake must not keep a learner from their lessons
        return syllabus_of(folder), f"Your copy stays as it is, and gets no corrections. {why}"
    return syllabus, ""


def _mistake_in_modules(syllabus: Syllabus) -> str:
    try:
        _ = [chapter.lesson for chapter in syllabus.lessons if chapter.module.is_file()]
    except LabError as error:
        return str(error)
    return ""


def add_missing(folder: Path, syllabus: Syllabus) -> list[Path]:
    """Copy each file of the course that `folder` lacks, and return the new paths."""
    return _add_missing(folder, syllabus, course_contents(syllabus))


def _add_missing(folder: Path, syllabus: Syllabus, contents: dict[str, bytes]) -> list[Path]:
    inside = any(folder.is_relative_to(each) for each in (NOTEBOOKS, syllabus.notebooks))
    if inside or (folder == syllabus.folder and not syllabus.is_ours):
        raise LabError(f"{folder} is among the course's originals; choose another folder.")
    added = []
    with _writing_in(folder):
        take_snapshot(syllabus, folder / SNAPSHOT)
        for name, content in contents.items():
            if not os.path.lexists(folder / name):
                place(content, folder / name)
                added.append(folder / name)
    return added


def update_copy(folder: Path, syllabus: Syllabus) -> Changes:
    """Add the files that are missing, and replace each outdated one that was not edited."""
    release, contents = installed_release(), course_contents(syllabus)
    added = _add_missing(folder, syllabus, contents)
    changes = Changes([path.relative_to(folder).as_posix() for path in added])
    latest = fingerprints(contents)
    releases = [*past_releases(), latest]
    with _writing_in(folder):
        trusted = True
        try:
            manifest = read_manifest(folder)
        except LabError as error:
            manifest, trusted = Manifest(), False
            changes.notes.append(f"No file was updated. {error}")
        manifest.originals |= {name: latest[name] for name in changes.added}
        if manifest.release > release:
            changes.notes.append(f"No file was updated. {OLDER_COURSE}")
            _save(manifest, folder)
            return changes

        if any(name.endswith(".ipynb") for name in changes.added):  # one may have been renamed
            former = [name for name in manifest.originals if name.endswith(".ipynb")]
            if kept := [name for name in former if name not in latest and (folder / name).exists()]:
                changes.notes.append(
                    f"Not in the course any more, and kept with your work: {', '.join(kept)}."
                )

        found = {name: _found(folder, name) for name in latest if name not in changes.added}
        # A file that a manifest does not list may be the learner's own, with a new file's name.
        unlisted = dict.fromkeys(latest, "")
        if not manifest.release:
            unlisted = latest | likely_originals(found, releases)
        originals = unlisted | manifest.originals
        unedited = set()
        for name, mark in found.items():
            known = [manifest.originals, *releases]
            if mark and any(each.get(name) == mark for each in known):
                originals[name] = mark
                unedited.add(name)
        manifest = Manifest(release, originals)

        stale = [name for name in found if originals[name] != latest[name]]
        changes.outdated = [name for name in stale if not (trusted and name in unedited)]
        if not trusted:
            return changes
        try:
            # First, because a half-updated copy no longer shows which release it came from.
            _save(manifest, folder)
            for name in stale:
                if name in unedited and _update(folder, name, contents[name], manifest, changes):
                    originals[name] = latest[name]
            _save(manifest, folder)
        except OSError as error:
            changes.notes.append(f"Cannot write {manifest_file(folder)} ({error.strerror}).")
    return changes


def _update(folder: Path, name: str, content: bytes, manifest: Manifest, changes: Changes) -> bool:
    # Its tab may hold typing that is not saved yet.
    if (folder / name).resolve() in open_notebooks():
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
        if fingerprint(name, old) == manifest.originals[name] and not holds_a_run(name, old):
            kept.unlink()
            changes.updated[name] = None
    return True


def refresh(folder: Path, wanted: str, syllabus: Syllabus) -> Changes:
    """Put a fresh copy of one lesson or supporting file in `folder`, and keep the old one."""
    contents = course_contents(syllabus)
    name = _find_file(wanted, list(contents), syllabus, folder)
    target, changes = folder / name, Changes()
    with _writing_in(folder):
        if os.path.lexists(target):
            changes.updated[name] = _replace(contents[name], target)
        else:
            place(contents[name], target)
            changes.updated[name] = None
        try:
            manifest = read_manifest(folder)
        except LabError as error:
            changes.notes.append(str(error))
        else:
            release = installed_release()
            if manifest.release > release:
                changes.notes.append(OLDER_COURSE)
            originals = manifest.originals | fingerprints({name: contents[name]})
            _save(Manifest(max(manifest.release, release), originals), folder)
    if target.resolve() in open_notebooks():
        changes.notes.append("If its tab is open, choose File > Reload Notebook from Disk.")
    return changes


def _found(folder: Path, name: str) -> str | None:
    """The fingerprint of the learner's file. None if it cannot be read, or is behind a link."""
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


def _save(manifest: Manifest, folder: Path) -> None:
    place(json.dumps(manifest.as_json(), indent=2, sort_keys=True).encode(), manifest_file(folder))


def _replace(content: bytes, target: Path) -> Path:
    """Return where the old file now is."""
    # A notebook must still open, and an old module must not turn up in an audit of its package.
    suffix = ".ipynb" if target.suffix == ".ipynb" else ""
    stem = target.name.removesuffix(suffix)
    names = (target.with_name(f"{stem}.old-{n}{suffix}") for n in itertools.count(1))
    kept = next(path for path in names if not os.path.lexists(path))
    new = draft(content, target)
    try:
        os.link(target, kept, follow_symlinks=False)  # so that `target` is never missing
    except (OSError, NotImplementedError):
        target.rename(kept)
    new.replace(target)
    return kept
