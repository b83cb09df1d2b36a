"""Every snippet and command of "Your own project" is run. tests/test_slim_install.py installs."""

import re

import pytest
from projects import PAGE, SNIPPETS, make_django_project, passes, run, write

COMMANDS = [
    line
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for line in block.splitlines()
    if not line.startswith("pip install")
]
PRINTS = ["You are ready", "FAILURE ConnectionError", "1 passed", "SUCCESS None", "1 passed"]
PRINTS += ["1 passed"]
PRINTS += ["a second copy ran between lines 15 and 16 of billing.py, and the order was billed 2"]
FAILS_ON_PURPOSE, DJANGO_CRASH_TEST = COMMANDS.pop(-2), COMMANDS.pop()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    make_django_project(folder)
    write(folder, SNIPPETS)
    return folder


@pytest.mark.parametrize(("command", "prints"), list(zip(COMMANDS, PRINTS, strict=True)))
def test_each_command_does_what_the_page_says(project, command, prints):
    assert prints in passes(project, command)


def test_counting_the_outside_call_finds_the_loss_and_the_second_charge(project):
    status, printed = run(project, FAILS_ON_PURPOSE)
    assert status == 1
    assert "the task was lost, for want of `acks_late` and" in printed
    assert re.search("a second copy ran .* charged 2 times", printed)


def test_no_snippet_lacks_a_file():
    assert len(SNIPPETS) == PAGE.count("```python")


def test_the_suggested_break_fails_the_test_and_shows_the_timeline(tmp_path):
    write(tmp_path, SNIPPETS | {"shop.py": SNIPPETS["shop.py"].replace("countdown=", "timeout=")})
    status, printed = run(tmp_path, "python -m pytest test_shop.py")
    assert status == 1
    assert "assert [180, 180] == [60, 120]" in printed
    assert "the lab skips the 180 s wait of attempt 3" in printed


def test_coverage_counts_the_tasks_lines(project):
    passes(project, "python -m coverage run --include shop.py -m pytest test_shop.py")
    report = passes(project, "python -m coverage report -m")
    unreached = SNIPPETS["shop.py"].splitlines().index("def call_gateway(order_id):") + 2
    assert re.search(rf"^shop\.py .*% +{unreached}$", report, re.MULTILINE), report


def test_the_suggested_repair_holds_in_every_run(tmp_path):
    repaired = SNIPPETS["billing.py"].replace("bills (order_id)", "bills (order_id UNIQUE)")
    write(tmp_path, SNIPPETS | {"billing.py": repaired.replace("INSERT", "INSERT OR IGNORE")})
    assert "billed_once held in" in passes(tmp_path, "python try_billing.py")


@pytest.mark.parametrize(("key", "failing"), [("key=", 0), ("key=None and ", 3)])
def test_the_django_crash_test_passes_only_with_the_key(tmp_path, key, failing):
    billing = SNIPPETS["orders/billing.py"].replace("key=", key)
    make_django_project(tmp_path)
    write(tmp_path, SNIPPETS | {"orders/billing.py": billing})
    status, printed = run(tmp_path, DJANGO_CRASH_TEST, TEST_DATABASE="test.sqlite3")
    findings = re.findall(r"^E +- .* of orders/billing.py, and .* charged twice", printed, re.M)
    assert (status, len(findings)) == (bool(failing), failing), printed
