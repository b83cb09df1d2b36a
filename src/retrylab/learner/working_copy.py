"""The learner's own copy of the lessons. Nothing here overwrites a file."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from retrylab.errors import LabError
from retrylab.learner.progress import STATE_FOLDER, find_copy
from retrylab.learner.shipped import NOTEBOOKS, read_lessons, read_notebook

DEFAULT_FOLDER = "my-lessons"


def choose_folder(named: Path | None) -> Path:
    """The folder that was named, else the copy around the working directory, else the default."""
    return (named or find_copy(Path.cwd()) or Path(DEFAULT_FOLDER)).resolve()


def require_copy(folder: Path) -> None:
    if not (folder / STATE_FOLDER).is_dir():
        raise LabError(
            f"{folder} holds no copy of the lessons; name the folder that does, "
            "or make one with `retrylab start`."
        )


def add_missing(folder: Path, course: Path = NOTEBOOKS) -> list[Path]:
    """Copy each file of the course that `folder` lacks, and return the new paths."""
    if folder.is_relative_to(course):
        raise LabError(f"{course} holds the course's originals; choose another folder.")
    added = []
    with _writing_in(folder):
        for original, name in _course_files(course).items():
            target = folder / name
            if not (target.exists() or target.is_symlink()):
                _place(_for_learner(original), target)
                added.append(target)
    return added


def refresh_lesson(folder: Path, name: str, course: Path = NOTEBOOKS) -> tuple[Path, Path | None]:
    """Put a fresh copy of one lesson in `folder`. Return its path, and where the old one went."""
    require_copy(folder)
    original = _find_lesson(name, course)
    target = folder / original.name
    kept = None
    with _writing_in(folder):
        content = _for_learner(original)
        if target.exists():
            names = (target.with_stem(f"{target.stem}.old-{n}") for n in itertools.count(1))
            kept = target.rename(next(path for path in names if not path.exists()))
        _place(content, target)
    return target, kept


def _find_lesson(name: str, course: Path) -> Path:
    lessons = [lesson.path for lesson in read_lessons(course)]
    for path in lessons:
        number, _, slug = path.stem.partition("-")
        if Path(name).name in (path.name, path.stem, slug, number, number.lstrip("0")):
            return path
    known = ", ".join(path.stem for path in lessons)
    raise LabError(f"There is no lesson {name!r}; give the number or the name of one of: {known}.")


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


def _course_files(course: Path) -> dict[Path, Path]:
    """Each file that a learner gets, and its path in their copy."""
    files = {}
    for path in sorted(course.rglob("*")):
        name = path.relative_to(course)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            files[path] = name
    # JupyterLab follows no link out of its folder, so the pages that lessons link to come along.
    for lesson in sorted(course.glob("*.ipynb")):
        for page in re.findall(r"\]\(\.\./(book/[\w-]+\.md)", lesson.read_text(encoding="utf-8")):
            files[course.parent / page] = Path(page)
    return files


def _for_learner(original: Path) -> bytes:
    """The content, with links that work in the copy and no outputs to spoil a prediction."""
    if original.suffix == ".md":
        return original.read_bytes().replace(b"](../notebooks/", b"](../")
    if original.suffix != ".ipynb":
        return original.read_bytes()
    notebook = read_notebook(original)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        else:
            cell["source"] = cell["source"].replace("](../book/", "](book/")
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def _place(content: bytes, target: Path) -> None:
    # A half-written file would pass for the learner's own, and never be replaced.
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.draft")
    draft.write_bytes(content)
    draft.replace(target)
