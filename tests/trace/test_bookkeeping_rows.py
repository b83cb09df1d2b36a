"""What a timeline says of a task's Redis commands and marks."""

import pytest
from stored_traces import stored

from retrylab.draw.events.redis import _command
from retrylab.trace import events as ev


@pytest.mark.parametrize(
    ("command", "reply", "text"),
    [
        ("RPUSH alerts except", "3", "RPUSH: 'except' is added to 'alerts', which now has 3"),
        ("SADD seen a", "1", "SADD: 'a' is added to 'seen'"),
        ("SADD seen a", "0", "SADD: 'a' is already in 'seen'"),
        ("SISMEMBER seen a", "0", "SISMEMBER: 'a' is not in 'seen'"),
        ("SREM seen a", "1", "SREM: 'a' is removed from 'seen'"),
        ("SET claim me NX EX 600", "True", "SET: 'claim' is set to 'me' for 600 s"),
        ("SET claim me NX", "None", "SET: 'claim' is already set"),
        ("SET claim me XX", "None", "SET: the reply to 'claim', 'me', 'XX' is None"),
        ("SET claim me GET", "None", "SET: the reply to 'claim', 'me', 'GET' is None"),
        ("GET claim", "'0'", "GET: 'claim' is '0'"),
        ("GET claim", "None", "GET: 'claim' is not set"),
        ("INCRBY billed 1", "2", "INCRBY: 'billed' is now 2"),
        ("EXISTS note", "0", "EXISTS: 'note' does not exist"),
        ("DEL note", "1", "DEL: 'note' is deleted"),
        ("HSET failed a 1", "0", "HSET: 'a' in 'failed' is set to 1"),
        ("HSETNX failed a 1", "0", "HSETNX: 'a' in 'failed' is already set"),
        ("PING", "True", "PING: the reply is True"),
    ],
)
def test_a_redis_command_says_what_it_did(command, reply, text):
    assert _command(ev.Command(command.split(), reply)).row.text == text


def test_a_task_that_makes_no_marks_has_no_line_about_them():
    story = repr(stored("succeeds"))
    assert "GET u: 200" in story
    assert "bookkeeping" not in story
