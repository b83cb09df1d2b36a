"""A failing test's report has its timeline, once, wherever `real_worker` was entered."""

import re

import pytest
from projects import SNIPPETS, passes, run, write

TESTS = """\
import pytest, shop
from retrylab import crash_test, real_worker, timeline

@pytest.fixture
def worker():
    with real_worker(shop.app):
        yield

@pytest.fixture(scope="class")
def shared_worker():
    with real_worker(shop.app):
        yield

def test_in_a_fixture(worker):
    assert timeline(shop.charge.delay(101)).errors == []

def test_in_the_block():
    with real_worker(shop.app):
        assert not timeline(shop.charge.delay(102)).attempts

def test_after_the_block():
    with real_worker(shop.app):
        attempts = timeline(shop.charge.delay(103)).attempts
    assert attempts == 1

def test_with_no_traceback():
    with real_worker(shop.app):
        timeline(shop.charge.delay(107))
        pytest.fail("wrong", pytrace=False)

def test_after_a_crash_test():
    with real_worker(shop.app, pool="prefork"):
        assert not crash_test(lambda: timeline(shop.charge.delay(108)), ["kill"], max_runs=1).tried

def test_without_the_lab():
    assert False

@pytest.mark.usefixtures("shared_worker")
class TestSharing:
    def test_passes(self):
        timeline(shop.charge.delay(104))

    def test_of_what_was_sent_earlier(self):
        assert False

    def test_after_another(self):
        shop.charge.delay(105).get()

@pytest.mark.disable_socket
def test_without_sockets():
    with real_worker(shop.app):
        pass

@pytest.mark.allow_hosts(["127.0.0.1"])
def test_with_loopback_allowed(worker):
    assert timeline(shop.charge.delay(106)).attempts == 3
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    write(folder, {"shop.py": SNIPPETS["shop.py"], "test_shop.py": TESTS})
    _, printed = run(folder, "python -m pytest -rN --tb=short")
    _, *parts = re.split(r"(?m)^_+ (?:\w+\.)?(test_\w+) _+$", printed)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize(
    ("test", "order", "sections"),
    [
        ("test_in_a_fixture", "101", 1),
        ("test_in_the_block", "102", 0),  # its exception has it
        ("test_after_the_block", "103", 1),
        ("test_after_another", "105", 1),
        ("test_of_what_was_sent_earlier", "104", 1),
        ("test_with_no_traceback", "107", 1),
    ],
)
def test_a_report_has_the_timeline_of_its_own_tasks(reports, test, order, sections):
    assert set(re.findall(r"caller -> queue +charge\((\d+)\)", reports[test])) == {order}
    assert reports[test].count("Retry Lab timeline") == sections


def test_a_test_that_sent_nothing_gets_none(reports):
    assert "timeline" not in reports["test_without_the_lab"]


def test_the_runs_of_a_crash_test_are_left_to_its_report(reports):
    assert "caller -> queue" not in reports["test_after_a_crash_test"]


def test_disabled_sockets_are_explained_and_the_remedy_works(reports):
    assert 'allow_hosts(["127.0.0.1"])' in reports["test_without_sockets"]
    assert "test_with_loopback_allowed" not in reports


UNUSED = """\
import sys

def test_modules(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("retrylab")
    ours = {name for name in sys.modules if name.startswith(("retrylab", "celery", "redis"))}
    assert {name.rpartition(".")[2] for name in ours} == {
        "retrylab", "errors", "testing", "pytest_plugin"
    }
"""


def test_a_run_that_does_not_use_the_lab_does_not_load_it(tmp_path):
    write(tmp_path, {"test_other.py": UNUSED})
    passes(tmp_path, "python -m pytest")
