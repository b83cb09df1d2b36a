"""A running kernel protects its own notebook, and no other of the same name."""

import contextlib

from kernels import Kernel

from retrylab.learner.kernels import open_notebooks


def test_a_bare_name_is_looked_for_in_the_kernels_folder(tmp_path, monkeypatch):
    (theirs := tmp_path / "theirs").mkdir()
    with contextlib.closing(Kernel(theirs, JPY_SESSION_NAME="lesson.ipynb")):
        monkeypatch.chdir(tmp_path)
        found = open_notebooks()
    assert theirs.resolve() / "lesson.ipynb" in found
    assert tmp_path.resolve() / "lesson.ipynb" not in found
