"""The worker's log reads the same whether or not a message was prefetched."""

import pytest
from large_traces import attempt, returns, send, traced

from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev


def logged_attempt(sent):
    received, *rest = attempt(sent, *returns(sent), ev.Logged("INFO", f"{sent.task} succeeded"))
    line = ev.Logged("INFO", f"{sent.task} received", strand=received.strand, worker="worker")
    return [received, line, *rest]


@pytest.mark.parametrize("taken_early", [0, 2], ids=["after the wait", "during the wait"])
def test_a_receipt_is_logged_just_before_its_start(taken_early):
    sent = send("first"), send("second")
    first, second = map(logged_attempt, sent)
    before_the_wait_ends = [*sent, *first[:3], *second[:taken_early]]
    callers = ev.Synced(), ev.Forgot(sent[0].task_id)  # which the first's write must follow
    trace = traced([*before_the_wait_ends, *callers, *first[3:], *second[taken_early:]])
    expected = ["first received", "first succeeded", "second received", "second succeeded"]
    assert Timeline(trace).log.replace("[INFO] ", "").splitlines() == expected
