import json
import subprocess
import sys

import pytest

from retrylab.errors import LabError
from retrylab.learner.progress import progress_file, read_solved, record_solved


@pytest.fixture
def copy(tmp_path, monkeypatch):
    (tmp_path / ".retrylab").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def solve(monkeypatch):
    """Record as a learner's kernel does. Pytest sets its variable again when a test begins."""

    def solve(exercise):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
        record_solved(exercise)

    return solve


def test_progress_is_kept_once_with_its_format(copy, solve):
    for exercise in ("b/two", "a/one", "b/two"):
        solve(exercise)
    assert json.loads(progress_file(copy).read_text()) == {
        "format": 1,
        "solved": ["a/one", "b/two"],
    }


def test_a_notebook_in_a_subfolder_finds_the_copy(copy, solve, monkeypatch):
    (copy / "mine").mkdir()
    monkeypatch.chdir(copy / "mine")
    solve("a/one")
    assert read_solved(copy) == {"a/one"}


def test_nothing_is_written_outside_a_copy(tmp_path, solve, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LabError, match="outside any copy"):
        solve("a/one")
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_was_deleted_is_reported(copy, solve, monkeypatch):
    (copy / "gone").mkdir()
    monkeypatch.chdir(copy / "gone")
    (copy / "gone").rmdir()
    with pytest.raises(LabError, match="folder cannot be read"):
        solve("a/one")


def test_a_write_that_fails_is_reported(copy, solve):
    progress_file(copy).with_name(".progress.json.draft").mkdir()  # permissions do not stop root
    with pytest.raises(LabError, match="Cannot write"):
        solve("a/one")


def test_nothing_is_written_under_pytest(copy):
    record_solved("a/one")
    assert list((copy / ".retrylab").iterdir()) == []


def test_a_deleted_file_starts_afresh(copy, solve):
    solve("a/one")
    progress_file(copy).unlink()
    solve("b/two")
    assert read_solved(copy) == {"b/two"}


def test_a_file_saved_by_notepad_is_read(copy):
    progress_file(copy).write_bytes(b'\xef\xbb\xbf{"format": 1,\r\n"solved": ["a/one"]}\r\n')
    assert read_solved(copy) == {"a/one"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b'{"format": 1, "solved": ["a/o', "damaged"),
        (b"\xff\x00\x81", "damaged"),
        (b"[]", "damaged"),
        (b'{"format": 1, "solved": "a/one"}', "damaged"),
        (b'{"format": 1, "solved": [{}]}', "damaged"),
        (b'{"format": 2, "lessons": {}}', "newer Retry Lab"),
    ],
)
def test_an_unreadable_file_is_reported_and_kept(copy, solve, content, cause):
    progress_file(copy).write_bytes(content)
    with pytest.raises(LabError, match=cause):
        solve("a/one")
    assert progress_file(copy).read_bytes() == content


def test_notebooks_that_record_at_once_lose_nothing(copy, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    script = (
        "import sys; from retrylab.learner.progress import record_solved; sys.stdin.read()\n"
        "for n in range(25): record_solved(f'{sys.argv[1]}/{n}')"
    )
    notebooks = [
        subprocess.Popen([sys.executable, "-c", script, name], stdin=subprocess.PIPE)
        for name in "abcd"
    ]
    for notebook in notebooks:
        notebook.stdin.close()
    assert [notebook.wait(60) for notebook in notebooks] == [0, 0, 0, 0]
    assert read_solved(copy) == {f"{name}/{n}" for name in "abcd" for n in range(25)}
