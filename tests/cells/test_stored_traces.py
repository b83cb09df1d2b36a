"""The traces that tests/trace reads are still what a real worker records."""

from stored_traces import FOLDER, RUNS, record, stored

from retrylab.draw.timeline import Timeline
from retrylab.team.recording import masked


def pictures(story):
    return masked(f"{story!r}\n{story.replay()!r}\n{story.states()!r}").splitlines()


def test_a_real_worker_still_does_what_each_stored_trace_says():
    assert {path.stem for path in FOLDER.iterdir()} == RUNS.keys()
    for name, trace in record(list(RUNS)).items():
        advice = f"If the change is intended, run: python tests/stored_traces.py {name}"
        assert pictures(Timeline(trace)) == pictures(stored(name)), advice
