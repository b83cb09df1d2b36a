"""A trace is the same after it is saved and loaded, and loading a file builds only events."""

import json
import math
import sys

import pytest
from stored_traces import path_of

from retrylab.crawler.story import Marked
from retrylab.errors import LabError
from retrylab.trace import events as ev
from retrylab.trace.storage import load, save
from retrylab.trace.trace import Stored, Trace


def test_every_part_of_a_trace_survives(tmp_path):
    events = [
        ev.Published("m", "t", "task", "'é\n\ud800'", queue=None, followers={"u": "b"}, at=1.5),
        Marked("u", "ok", strand="a", within="on_failure", line=3, worker="old"),
    ]
    trace = Trace(events, {"t": Stored(note="why", is_unreadable=True)}, "cut short", math.inf)
    save(trace, tmp_path / "trace.json")
    loaded = load(tmp_path / "trace.json")
    assert [(type(e), vars(e)) for e in loaded.recorded] == [(type(e), vars(e)) for e in events]
    assert loaded.backend == trace.backend
    assert (loaded.problem, loaded.awaited_delay) == ("cut short", math.inf)


def edited(tmp_path, **changes):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(json.loads(path_of("succeeds").read_text()) | changes))
    return path


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"trace": {"format": 1}, "events": [1]}'])
def test_another_kind_of_file_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(LabError, match="is not a saved trace"):
        load(tmp_path / "other.json")


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(LabError, match="has trace format 2, and not 1"):
        load(edited(tmp_path, trace={"format": 2}))


@pytest.mark.parametrize("kind", ["builtins:dict", "retrylab.nowhere:Event", "this:Event"])
def test_a_name_that_is_no_event_is_neither_called_nor_imported(tmp_path, kind):
    with pytest.raises(LabError, match="is not a saved trace"):
        load(edited(tmp_path, events=[[kind, {}]]))
    assert "this" not in sys.modules
