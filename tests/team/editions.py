"""Edit a team's edition as its author would."""

import subprocess
import sys
from pathlib import Path

import nbformat

RETRYLAB = Path(sys.executable).with_name("retrylab")
NOTEBOOK, MODULE = "notebooks/welcome-mail.ipynb", "modules/welcome_mail.py"
REPAIRS = "repairs/welcome-mail/one-mail"


def retrylab(*arguments, cwd=None):
    """In a process of its own, as a lab's is."""
    return subprocess.run([RETRYLAB, *arguments], cwd=cwd, capture_output=True, text=True)


def edit(path, old, new):
    """In a notebook, the text of its cells."""
    if path.suffix != ".ipynb":
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return
    notebook = nbformat.read(path, as_version=4)
    assert any(old in cell.source for cell in notebook.cells)
    for cell in notebook.cells:
        cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, path)


def choose(edition, *lessons):
    parts = f"[[parts]]\ntitle = 'All'\nlessons = {list(lessons)}"
    (edition / "course.toml").write_text(f"title = 'Our course'\n{parts}")


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)
