"""Every class of event is drawn or declared silent, and any other is an error."""

import ast
import importlib
from pathlib import Path

import pytest

import retrylab
from retrylab.crawler.story import AboutUrl, Marked
from retrylab.draw.description import DESCRIBERS, silent
from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev
from retrylab.trace.trace import Trace

PACKAGE = Path(retrylab.__file__).parent
NEVER_RECORDED = {ev.Action, ev.Ready, AboutUrl}  # they are only base classes


def event_classes():
    """Every subclass of Event in the package, including those in modules that nothing imported."""
    for path in PACKAGE.rglob("*.py"):
        classes = (n for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.ClassDef))
        if any(ast.unparse(base).startswith("ev.") for node in classes for base in node.bases):
            importlib.import_module(
                ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            )
    found = [ev.Event]
    for kind in found:
        found += kind.__subclasses__()
    return {kind for kind in found[1:] if kind.__module__.startswith("retrylab.")}


def test_every_event_is_drawn_or_declared_silent():
    classes = event_classes()
    assert {ev.Copied, Marked} <= classes
    assert classes - DESCRIBERS.keys() == NEVER_RECORDED


@pytest.mark.parametrize("base", [ev.Event, ev.Finished, ev.Synced])
def test_an_unknown_event_is_an_error_even_if_its_base_class_is_known(base):
    class Surprised(base):
        pass

    with pytest.raises(TypeError, match="how to draw the event Surprised"):
        Timeline(Trace([ev.Published("m", "t", "task"), Surprised()]))


def test_an_event_is_described_only_once():
    with pytest.raises(TypeError, match="Published is described twice"):
        silent(ev.Published)
