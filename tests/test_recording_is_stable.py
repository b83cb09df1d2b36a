"""`make record` rewrites only the outputs that have changed."""

import shutil
import subprocess
import sys

import nbformat
from lessons import ALL_NOTEBOOKS, ROOT

from retrylab.draw.markup import style_sheet

LESSON = ROOT / "notebooks/01-first-result.ipynb"


def record(path):
    subprocess.run([sys.executable, ROOT / "tools/record.py", path], check=True)


def test_an_unchanged_lesson_keeps_every_byte(tmp_path):
    copy = tmp_path / LESSON.name
    shutil.copy(LESSON, copy)
    record(copy)
    assert copy.read_bytes() == LESSON.read_bytes()


def test_a_changed_cell_is_recorded_with_those_that_show_the_same_task(tmp_path):
    before, changed = (nbformat.read(LESSON, as_version=4) for _ in range(2))
    [index] = [n for n, cell in enumerate(changed.cells) if 'print("size:"' in cell.source]
    changed.cells[index].source += '\nprint("more")'
    nbformat.write(changed, tmp_path / LESSON.name)
    record(tmp_path / LESSON.name)
    after = nbformat.read(tmp_path / LESSON.name, as_version=4)
    pairs = enumerate(zip(before.cells, after.cells, strict=True))
    assert [n for n, (old, new) in pairs if old != new] == [index - 2, index]
    assert after.cells[index].outputs[0].text.split()[1] in str(after.cells[index - 2].outputs)


def test_no_stored_output_holds_a_style_sheet():
    for notebook in ALL_NOTEBOOKS:
        assert style_sheet()[:20] not in notebook.path.read_text()
