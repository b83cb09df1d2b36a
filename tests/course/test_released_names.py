"""A name that any edition's notebooks call is still there, or is known to have been dropped."""

from pathlib import Path

from lessons import NOTEBOOKS, ROOT, every

from retrylab.learner.chapter import EXERCISE, EXPLORER, QUESTION

RELEASED = set(Path(__file__).with_name("released-names.txt").read_text().split())
IN_USE = {name for pattern in (QUESTION, EXPLORER, EXERCISE) for name in every(pattern)}
DROPPED = {f"{each.slug}/{name}" for each in NOTEBOOKS for name in each.module.lesson.dropped}


def test_a_name_that_is_no_longer_in_use_is_declared_as_dropped():
    assert RELEASED - IN_USE == DROPPED


def test_every_name_in_use_is_on_the_list():
    assert not IN_USE - RELEASED, "add them to released-names.txt"


def test_the_changelog_lists_each_dropped_name():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [name for name in DROPPED if f"`{name}`" not in changelog] == []
