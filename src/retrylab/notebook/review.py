"""The review that is offered after "Solved". It is read from the lesson's original notebook."""

from pathlib import Path

from markupsafe import Markup

from retrylab.draw.markup import Figure, render
from retrylab.learner.chapter import read_notebook, slug_of
from retrylab.learner.shipped import NOTEBOOKS
from retrylab.notebook import lookup

STYLES = ("timeline", "board", "review")


def stored_review(notebook: Path, exercise: str) -> Markup:
    """Return the HTML of an exercise's review from a notebook's outputs, or nothing."""
    root = Markup('class="rl-review" data-exercise="{}"').format(exercise)
    outputs = (out for cell in read_notebook(notebook)["cells"] for out in cell.get("outputs", []))
    htmls = ("".join(output.get("data", {}).get("text/html", "")) for output in outputs)
    return Markup(next((html for html in htmls if root in html), ""))


def offer_review(exercise: str) -> Markup:
    """Return the review in a closed fold, or nothing if the exercise has none."""
    folders = [lookup.MODULES.with_name("notebooks"), NOTEBOOKS] if lookup.MODULES else [NOTEBOOKS]
    paths = (path for folder in folders for path in sorted(folder.glob("*.ipynb")))
    original = next((path for path in paths if exercise.startswith(f"{slug_of(path)}/")), None)
    if not (review := original and stored_review(original, exercise)):
        return Markup()
    return Markup(Figure(render("review_offer", review=review), "", STYLES)._repr_html_())
