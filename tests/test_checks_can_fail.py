"""nbval passes a lesson as stored, and fails it once an output is not what the worker gives."""

import subprocess
import sys
from xml.etree import ElementTree

import nbformat
from lessons import ROOT

ALTERATIONS = [
    ("05-swallowed-retry.ipynb", "timeline(result)", "text/plain", "stored", "dropped"),
    ("05-swallowed-retry.ipynb", "timeline(result)", "text/html", "in 30 s", "in 31 s"),
    ("05-swallowed-retry.ipynb", "record_review(", "text/html", "breaks a", "keeps every"),
    ("06-handler-placement.ipynb", "explore(", "text/plain", "swallowed", "safe"),
    ("06-handler-placement.ipynb", "explore(", "text/html", ": stored", ": dropped"),
]


def cells_up_to(lesson, text):
    cells = nbformat.read(ROOT / "notebooks" / lesson, as_version=4).cells
    cells = [cell for cell in cells if cell.cell_type == "code"]
    return cells[: next(n for n, cell in enumerate(cells, 1) if text in cell.source)]


def altered(lesson, cell, form, true, false):
    """The lesson's cells up to this one, whose stored output has one false word."""
    cells = cells_up_to(lesson, cell)
    data = cells[-1].outputs[-1].data
    before, found, after = data[form].rpartition(true)  # in an explorer, not the default setting
    assert found
    data[form] = before + false + after
    return cells


def test_one_altered_word_fails_that_cell_alone(tmp_path):
    expected = []
    for number, alteration in enumerate(ALTERATIONS):
        cells = altered(*alteration)
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / f"{number}.ipynb")
        expected += ["passed"] * (len(cells) - 1) + ["differs"]

    report = tmp_path / "report.xml"
    options = ["-c", ROOT / "pyproject.toml", f"--junitxml={report}"]
    subprocess.run([sys.executable, "-m", "pytest", *options, tmp_path], cwd=ROOT)

    def outcome(case):
        said = "".join(case.itertext())
        return "differs" if "Cell outputs differ" in said else said or "passed"

    assert [outcome(case) for case in ElementTree.parse(report).iter("testcase")] == expected
