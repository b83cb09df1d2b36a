"""The state diagram has the changes that the backend went through, and no others."""

import re

from stored_traces import stored


def arrows(name):
    diagram = repr(stored(name).states())
    found = re.findall(r"^(.+?)(?: \(final\))?: .*\n  -> (.*)", diagram, re.MULTILINE)
    return {source: targets.split(", ") for source, targets in found}


def test_a_repeated_state_has_no_arrow_and_only_an_ending_is_final():
    assert arrows("retries-then-fails") == {"PENDING": ["RETRY"], "RETRY": ["FAILURE"]}
    diagram = repr(stored("retries-then-fails").states())
    assert re.findall(r"(\w+) \(final\)", diagram) == ["FAILURE"]
    assert "SUCCESS" not in diagram


def test_a_record_that_is_forgotten_or_expires_leads_back_to_pending():
    assert arrows("succeeds") == {"PENDING": ["SUCCESS"]}
    there_and_back = {"PENDING": ["SUCCESS"], "SUCCESS": ["PENDING"]}
    assert arrows("expires") == there_and_back
    assert arrows("forgotten") == there_and_back


def test_a_record_can_expire_between_two_attempts():
    expected = {"PENDING": ["RETRY", "SUCCESS"], "RETRY": ["PENDING"]}
    assert arrows("expires-between-attempts") == expected


def test_a_dropped_write_has_no_arrow():
    assert "STARTED: dropped" in repr(stored("dropped-write"))
    assert arrows("dropped-write") == {"PENDING": ["STARTED"], "STARTED": ["SUCCESS"]}


def test_a_custom_state_is_text_and_a_stored_pending_is_not_a_missing_record():
    assert arrows("markup") == {
        "PENDING": ['"><img>'],
        '"><img>': ["own PENDING"],
        "own PENDING": ["SUCCESS"],
    }
    html = stored("markup").states().html
    assert "&#34;&gt;&lt;img&gt;</text>" in html
    assert "<img" not in html
    assert html.count("<polygon") == 3
