"""Where a message is after races that a real worker cannot be made to repeat."""

import pytest

from retrylab.trace import events as ev
from retrylab.trace.message_states import Location, MessageStates
from retrylab.trace.trace import Trace

SENT = ev.Published("m", "t", "task")


def started(strand, from_rabbitmq=False):
    return [
        ev.Received("m", from_rabbitmq=from_rabbitmq, strand=strand),
        ev.Started("task", acks_late=True, strand=strand),
    ]


def answered(strand, how):
    return [ev.Answered("m", how, strand=strand), ev.Finished(strand=strand)]


@pytest.mark.parametrize(
    ("meanwhile", "copies"),
    [
        ([], 1),
        ([ev.Restored("m")], 1),
        ([ev.Restored("m"), *started("b")], 1),
        ([ev.Restored("m"), *started("b"), *answered("b", "acknowledged")], 0),
    ],
)
def test_redis_requeues_a_message_only_while_it_is_unacknowledged(meanwhile, copies):
    states = MessageStates([SENT, *started("a"), *meanwhile, *answered("a", "requeued")])
    assert states.queued == [SENT] * copies


def test_rabbitmq_ignores_a_requeue_from_a_connection_that_has_closed():
    closed = ev.Restored("m", overdue=False)
    events = [SENT, *started("a", True), closed, *started("b", True), *answered("a", "requeued")]
    assert MessageStates(events).queued == []


def test_a_task_that_starts_just_after_its_connection_closed_is_running():
    received, start = started("a")
    states = MessageStates([SENT, received, ev.Restored("m", overdue=False), start])
    assert states.running == {"a"}


@pytest.mark.parametrize(
    ("from_rabbitmq", "location"), [(False, Location.ABANDONED), (True, Location.QUEUED)]
)
def test_a_wait_and_a_trace_agree_on_what_a_killed_worker_left(from_rabbitmq, location):
    events = [SENT, *started("a", from_rabbitmq), ev.WorkerEnded("SIGKILL", strand=ev.WORKER)]
    for states in (MessageStates(events), Trace(events).states):
        assert states.unfinished(10) == {"m": location}
        assert states.queued == [SENT] * from_rabbitmq
