"""Experiments share a lab, and an outage in one touches no other."""

import threading

import pytest

from retrylab import outage
from retrylab.draw.timeline import Timeline
from retrylab.errors import LabError
from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.servers.rabbitmq.admin import RabbitMQ
from retrylab.testing.lab import current_lab

CODE = "app.conf.broker_url = {!r}\n@app.task\ndef add(x, y):\n    return x + y"


@pytest.mark.parametrize(("broker", "row"), [("redis://", "Redis stops"), ("amqp://", "cut off")])
def test_an_outage_in_one_experiment_touches_no_other(broker, row):
    down, used = threading.Event(), threading.Event()

    def with_outage(names):
        names["add"].delay(1, 1).get()
        with outage("broker", loses_data=True):
            assert current_lab().states.workers.stalled, "its worker is trying to reconnect"
            down.set()
            assert used.wait(60)
        assert names["add"].delay(2, 2).get() == 4

    def beside_it(names):
        assert down.wait(60)
        assert names["add"].delay(3, 3).get() == 6
        used.set()

    code = CODE.format(broker)
    runs = run_experiments([Experiment(code, "", function=f) for f in (with_outage, beside_it)])
    assert [run.error for run in runs] == [None, None]
    assert [row in repr(Timeline(run.trace)) for run in runs] == [True, False]


def test_a_connection_that_rabbitmq_lists_late_is_cut_too(monkeypatch):
    closings = iter([lambda *_: None])
    close = RabbitMQ.close_connections
    monkeypatch.setattr(RabbitMQ, "close_connections", lambda *args: next(closings, close)(*args))

    def with_outage(_):
        with outage("broker"):
            assert current_lab().states.workers.stalled

    [run] = run_experiments([Experiment(CODE.format("amqp://"), "", function=with_outage)])
    assert run.error is None


def test_experiments_on_one_worker_cannot_have_an_outage():
    experiment = Experiment(CODE.format("redis://"), "with outage('broker'): pass")
    with pytest.raises(LabError, match="share_workers"):
        run_experiments([experiment, experiment], share_workers=True)
