"""A small team's edition, in a folder that only its owner can read."""

import json

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

MODULE = """from retrylab.course.model import Choice, Lesson, Question

lesson = Lesson(minutes=5)
sent_twice = Question(
    "Is it sent <b>twice?", [Choice("Yes", "", "", right=True), Choice("No", "", "")]
)
"""


def write_edition(folder, lessons=("invoices", "states"), question="invoices/sent-twice"):
    cells = [new_markdown_cell("# Our <b>invoices"), new_code_cell(f'predict("{question}")')]
    files = {
        "course.toml": f'title = "Ours"\n[[parts]]\ntitle = "All"\nlessons = {json.dumps(lessons)}',
        "modules/invoices.py": MODULE,
        "notebooks/invoices.ipynb": nbformat.writes(new_notebook(cells=cells)),
        ".git/config": "private",
        "notes.txt": "private",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)
    return folder
