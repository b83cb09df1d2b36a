"""Bars, waits and lanes, on traces built by hand and in the stored lessons."""

import re

import pytest
from lessons import NOTEBOOKS

from retrylab.crawler.story import PageArrived, PageReleased
from retrylab.draw.bars import MOST_COLUMNS, bars_of
from retrylab.draw.rows import describe_trace
from retrylab.draw.timeline import Timeline
from retrylab.team.cells import output_text
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace


def begun(name, **message):
    return [
        ev.Published(name, f"id of {name}", name, **message),
        ev.Received(name, strand=name),
        ev.Started(name, strand=name),
    ]


def ended(name):
    return [ev.Ended("returned", "1", strand=name), ev.Finished(strand=name)]


def bars(*events):
    """For each row, a character for each bar: | if it runs, and : if it waits."""
    drawn = bars_of(describe_trace(Trace(events)).rows)
    return ["".join(":" if piece.waiting else "|" for piece in row.pieces) for row in drawn]


def test_a_bar_goes_on_past_the_callers_rows():
    gave_up = ev.Got(["id of a"], "timed out", "", "")
    assert bars(*begun("a"), gave_up, *ended("a")) == ["", "|", "|", "|"]


def test_attempts_stand_side_by_side_only_on_evidence():
    unrelated = [*begun("a"), *begun("b"), *ended("b"), *ended("a")]
    assert max(map(len, bars(*unrelated))) == 1
    seen_together = [*begun("a"), *begun("b"), ev.Synced(), PageReleased("g", ["a"])]
    resumed = [PageArrived("g", strand="a"), *ended("a"), *ended("b")]
    assert "||" in bars(
        *seen_together[:3], ev.Paused("g", strand="a"), *seen_together[3:], *resumed
    )


def test_a_held_message_waits_from_when_it_is_taken_until_it_starts():
    assert bars(*begun("a", delay=2), *ended("a")) == ["", ":", "|", "|"]


def test_more_bars_than_fit_are_counted():
    many = [event for n in range(20) for event in begun(f"task{n}")]
    html = Timeline(Trace(many))._repr_html_()
    assert "Up to 20 messages" in html
    assert max(map(int, re.findall(r"--c:(\d+)", html))) == MOST_COLUMNS - 1


def test_a_lane_appears_only_if_something_happens_in_it():
    def lanes(*events):
        return re.findall(r"<span[^>]*--a:[^>]*>(.*?)<", Timeline(Trace(events)).markup())

    assert lanes(begun("a")[0]) == ["caller", "queue"]
    stored = ev.Wrote("id of a", "SUCCESS", strand="a")
    assert lanes(*begun("a"), stored) == ["caller", "queue", "worker", "result backend"]


def stored_text(slug):
    [notebook] = [notebook for notebook in NOTEBOOKS if notebook.slug == slug]
    return output_text(output for cell in notebook.code_cells for output in cell.outputs)


def test_the_rival_runs_beside_the_task_that_is_waiting():
    assert ": * fetch #2, attempt 1" in stored_text("dedupe-mark")


def test_a_message_is_taken_before_it_is_put_back():
    text = stored_text("at-least-once")
    assert text.index("takes attempt 1") < text.index("the message is put back")


@pytest.mark.parametrize(
    ("stored", "problems"),
    [
        (Stored(note="no luck", is_unreadable=True), ["SUCCESS was stored for a, and no luck."]),
        (Stored(note="cannot say"), []),
    ],
)
def test_an_unreadable_backend_is_a_problem_whatever_its_note_says(stored, problems):
    events = [*begun("a"), ev.Ended("returned", "None", strand="a")]
    events += [ev.Wrote("id of a", "SUCCESS", strand="a"), ev.Finished(strand="a")]
    assert Timeline(Trace(events, {"id of a": stored})).problems == problems


def test_get_on_two_groups_of_one_size_has_a_row_for_each():
    groups = [[f"{letter}{n}" for n in range(4)] for letter in "ab"]
    sent = [ev.Published(name, name, "task") for group in groups for name in group]
    gets = [ev.Got(group, "timed out", "", "") for group in (*groups, groups[0])]
    rows = describe_trace(Trace([*sent, *gets])).rows
    assert [row.event for row in rows if isinstance(row.event, ev.Got)] == gets[:2]


def test_a_message_that_ends_in_a_way_that_no_rule_knows_is_still_a_problem():
    story = Timeline(Trace([*begun("a"), ev.Finished(strand="a")]))
    assert story.problems == ["a, attempt 1 is not known to have run to its end."]
