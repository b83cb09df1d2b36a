"""Remove the theme's CSS rules for classes that no page has and no script mentions."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tinycss2
from sphinx.application import Sphinx

from retrybook.excerpts import EXCERPTS

# The first holds all of Bootstrap and Font Awesome, and the second 512 terminal colours.
STYLE_SHEETS = ("styles/pydata-sphinx-theme.css", "mystnb.*.css")
# Bootstrap's script puts this name together from parts.
COMPOSED_CLASSES = {"bs-tooltip-auto"}


def remove(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    site = Path(app.outdir)
    used = COMPOSED_CLASSES.union(*_possible_classes(site))
    for pattern in STYLE_SHEETS:
        for sheet in (site / "_static").glob(pattern):
            rules = tinycss2.parse_stylesheet(sheet.read_text(encoding="utf-8"))
            sheet.write_text("".join(_used_rules(rules, used)), encoding="utf-8")


def _possible_classes(site: Path) -> Iterator[list[str]]:
    for page in site.rglob("*.html"):
        for _, names in re.findall(r"""class=(["'])(.*?)\1""", page.read_text(encoding="utf-8")):
            yield names.split()
    for script in (site / "_static").rglob("*.js"):
        if script.name != EXCERPTS:
            yield re.findall(r"[\w-]+", script.read_text(encoding="utf-8"))


def _used_rules(rules: Iterable[Any], used: set[str]) -> Iterator[str]:
    for rule in rules:
        if rule.type == "at-rule" and rule.lower_at_keyword == "media":
            if inner := "".join(_used_rules(tinycss2.parse_rule_list(rule.content), used)):
                yield f"@media{tinycss2.serialize(rule.prelude)}{{{inner}}}"
        elif rule.type != "qualified-rule" or any(map(used.issuperset, _classes(rule.prelude))):
            yield rule.serialize()


def _classes(selectors: list[Any]) -> Iterator[set[str]]:
    """Yield the classes that each selector needs, apart from any inside `:not()` or `:is()`."""
    for is_comma, tokens in itertools.groupby(selectors, lambda token: token == ","):
        if not is_comma:
            yield {name.value for dot, name in itertools.pairwise(tokens) if dot == "."}
