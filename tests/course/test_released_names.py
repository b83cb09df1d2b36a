"""A name that any release's notebooks call is still there, or is known to have been dropped."""

import json

from lessons import COURSE, ROOT, every
from releases import VERSIONS, files_of

from retrylab.learner.chapter import EXERCISE, EXPLORER, QUESTION

PATTERNS = (QUESTION, EXPLORER, EXERCISE)
RELEASED = {
    name
    for version in VERSIONS
    for file, content in files_of(version).items()
    if file.endswith(".ipynb")
    for cell in json.loads(content)["cells"]
    for pattern in PATTERNS
    for name in pattern.findall(cell["source"])
}
IN_USE = {name for pattern in PATTERNS for name in every(pattern)}
DROPPED = {f"{each.slug}/{name}" for each in COURSE.lessons for name in each.lesson.dropped}


def test_a_name_that_is_no_longer_in_use_is_declared_as_dropped():
    assert RELEASED - IN_USE == DROPPED


def test_the_changelog_lists_each_dropped_name():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [name for name in DROPPED if f"`{name}`" not in changelog] == []
