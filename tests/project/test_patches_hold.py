"""What a test has patched out is never called for real, and no task starts after the block."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest
import redis
from celery import Celery
from projects import SPAWN, passes, write

from retrylab import real_worker, timeline
from retrylab.errors import LabError

app = Celery("patched", broker="redis://", backend="redis://", set_as_current=False)
shared = redis.Redis()


class Gateway:
    def charge(self):
        return "real"


gateway = Gateway()


def call_gateway():
    return gateway.charge() + os.environ.get("SUFFIX", "")


def fake(*_):
    return "fake"


@app.task(shared=False)
def charge():
    return call_gateway()


@app.task(shared=False)
def hold(folder):
    """Note the start in a file, and last until the test says so."""
    Path(folder, charge.app.current_task.request.id).touch()
    shared.rpush("started", "")
    shared.blpop("go on")


@pytest.mark.parametrize("ending", [None, AssertionError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "options", [{}, {"concurrency": 3}, {"pool": "prefork", "concurrency": 2}], ids=str
)
def test_however_the_block_ends_no_further_task_starts(options, ending, tmp_path):
    running = options.get("concurrency", 1)
    with pytest.raises(ending or ZeroDivisionError):
        with real_worker(app, **options) as lab:
            for _ in range(10):
                hold.delay(str(tmp_path))
            for _ in range(running):
                shared.blpop("started")
            stop = lab.workers.start_no_more
            # The tasks that are under way end just after the block does.
            lab.workers.start_no_more = lambda: (stop(), shared.rpush("go on", *range(10)))
            if ending:
                raise ending
        raise ZeroDivisionError
    assert len(list(tmp_path.iterdir())) == running
    assert lab.timeline(wait=0).attempts == running


PATCHES = {
    "mock": lambda _: patch(f"{__name__}.call_gateway", return_value="fake").start(),
    "an instance": lambda _: patch.object(gateway, "charge", fake).start(),
    "monkeypatch": lambda monkeypatch: monkeypatch.setattr(Gateway, "charge", fake),
    "assignment": lambda _: globals().update(call_gateway=fake),
    "assignment to a class": lambda _: setattr(Gateway, "charge", fake),
}


@pytest.fixture
def unpatched():
    function, method = call_gateway, Gateway.charge
    yield
    patch.stopall()
    globals()["call_gateway"], Gateway.charge = function, method


@pytest.mark.parametrize("how", PATCHES)
def test_a_patch_inside_a_prefork_block_takes_effect(unpatched, monkeypatch, how):
    with real_worker(app, pool="prefork") as lab:
        assert charge.delay().get(timeout=30) == "real"
        PATCHES[how](monkeypatch)
        assert charge.delay().get(timeout=30) == "fake"
        assert (lab.timeline().attempts, lab.timeline().problems) == (2, [])


def test_any_change_before_the_first_task_takes_effect():
    with patch(f"{__name__}.gateway") as stub, real_worker(app, pool="prefork"):
        stub.charge.return_value = "configured"
        assert charge.delay().get(timeout=30) == "configured"


def test_a_variable_takes_effect_and_so_does_the_end_of_a_patch():
    with real_worker(app, pool="prefork"):
        with patch.dict(os.environ, SUFFIX="!"):
            assert charge.delay().get(timeout=30) == "real!"
        assert charge.delay().get(timeout=30) == "real"


def test_a_patch_that_cannot_reach_a_waiting_task_is_refused():
    with pytest.raises(LabError, match="`call_gateway` cannot reach"):  # noqa: SIM117
        with real_worker(app, pool="prefork") as lab:
            charge.apply_async(countdown=60)
            with patch(f"{__name__}.call_gateway"):
                timeline()
    assert lab.timeline(wait=0).attempts == 0


def test_a_crash_test_sees_a_patch_in_its_block():
    def check():
        assert charge.delay().get(timeout=30) == "fake"

    with (
        real_worker(app, pool="prefork", concurrency=2) as lab,
        patch.object(Gateway, "charge", fake),
    ):
        report = lab.crash_test(check, ["duplicate"])
    assert report, str(report)


def test_a_worker_is_not_started_again_without_a_patch():
    @app.task(shared=False)
    def pid():
        return os.getpid()

    with real_worker(app, pool="prefork"):
        assert len({pid.delay().get(timeout=30) for _ in range(3)}) == 1


TASKS = """\
from celery import Celery
app = Celery(broker="redis://", backend="redis://")

CONFIG = {"live": True}

def gateway():
    return "real"

@app.task
def charge():
    return gateway()
"""
SPAWNED = """\
from unittest.mock import patch
import pytest, tasks
from retrylab import real_worker
from retrylab.errors import LabError

def fake():
    return "fake"

def test_a_function_is_carried_over():
    with patch("tasks.gateway", fake), real_worker(tasks.app, pool="prefork"):
        assert tasks.charge.delay().get(timeout=60) == "fake"

def test_a_mock_is_refused():
    with pytest.raises(LabError, match="the patch of `gateway`"):
        with patch("tasks.gateway"), real_worker(tasks.app, pool="prefork"):
            pass

@pytest.mark.parametrize("how", ["patch.dict", "setitem"])
def test_a_patched_dictionary_is_refused(how, monkeypatch):
    monkeypatch.setenv("CARRIED", "over")
    if how == "setitem":
        monkeypatch.setitem(tasks.CONFIG, "live", False)
    with pytest.raises(LabError, match="the patch of `live`"), patch.dict(tasks.CONFIG, live=False):
        with real_worker(tasks.app, pool="prefork"):
            pass

def test_an_assignment_is_refused():
    with pytest.raises(LabError, match="the patch of `tasks.gateway`"):
        with real_worker(tasks.app, pool="prefork"):
            tasks.gateway = fake
            tasks.charge.delay()
"""


def test_a_spawned_worker_gets_a_patch_or_refuses_it(tmp_path):
    write(tmp_path, {"tasks.py": TASKS, "test_tasks.py": SPAWNED})
    assert "5 passed" in passes(tmp_path, "python -m pytest -q", **SPAWN)
