"""What a crash test says, what it refuses, and what it leaves behind."""

import contextlib
import re

import pytest
from kernels import Kernel

TASKS = """\
import os, time
from retrylab.crawler import site

safely = app.task(acks_late=True, reject_on_worker_lost=True)

@safely
def add_one():
    redis_client.set("n", int(redis_client.get("n") or 0) + 1)

@safely
def loop(times):
    for n in range(times):
        redis_client.sadd("all", n)

@safely
def locked_for_good():
    while not redis_client.set("lock", 1, nx=True):
        time.sleep(0.02)
    redis_client.delete("lock")

@safely
def parent():
    add_one.delay()

@safely
def interrupts(kernel):
    if not redis_client.set("lock", 1, nx=True):  # so this is the copy, and the first is paused
        os.kill(kernel, 2)
        time.sleep(600)
    redis_client.delete("lock")
"""
CHECKS = """\
def counts(task, *args, total=1):
    def check():
        redis_client.delete("n", "all", "lock")
        tasks = timeline(task.delay(*args)).trace.tasks
        rivals = len(tasks) - 1 if task is add_one else 0
        assert int(redis_client.get("n") or 0) == total + rivals, "<b>the count</b> is wrong"
    return check
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with contextlib.closing(Kernel(tmp_path_factory.mktemp("crash"))) as kernel:
        kernel.run(f"%load_ext retrylab\nfrom retrylab import crash_test, timeline\n{CHECKS}")
        yield kernel


@pytest.fixture
def notebook(kernel):
    kernel.run(f"%%worker --concurrency 2\n{TASKS}")
    return kernel


def test_a_lost_update_is_found_between_two_commands_of_one_line(notebook):
    found = notebook.run("crash_test(counts(add_one), ['rival']).failures")
    assert found == ("[a rival task ran within line 9, before SET, and <b>the count</b> is wrong]")


def test_the_same_code_gives_the_same_report_and_its_text_stays_text(notebook):
    first, second = (notebook.outputs("crash_test(counts(add_one))")[-1].data for _ in range(2))
    masked = (
        re.sub(r"\+[\d.]+ s|in [\d.e-]+s|[0-9a-f-]{36}", "", each["text/html"])
        for each in (first, second)
    )
    assert len(set(masked)) == 1
    assert first["text/plain"] == second["text/plain"]
    assert "&lt;b&gt;the count" in first["text/html"]
    assert "<b>the count" not in first["text/html"]


def test_the_tasks_that_a_task_sends_are_tried_too(notebook):
    assert (
        notebook.run("sorted({f.line for f in crash_test(counts(parent)).failures})") == "[9, 24]"
    )


def test_one_cause_is_one_finding_with_its_range_of_lines(kernel):
    body = "".join(f"    redis_client.sadd('all', {n})\n" for n in range(3))
    kernel.run(f"%%worker\n@app.task\ndef add_one():\n{body}    redis_client.incr('n')")
    [shown] = kernel.outputs("report = crash_test(counts(add_one), ['kill'])\nreport")
    assert re.findall("^- (.*)", shown.data["text/plain"], re.MULTILINE) == [
        "the process was killed anywhere from before line 4 up to line 7, and the task was lost,"
        " for want of `acks_late` and `reject_on_worker_lost` (the check said: <b>the count</b> is"
        " wrong) (4 runs)"
    ]
    assert shown.data["text/html"].count('<label class="bad">') == 1
    assert kernel.run("[f.line for f in report.failures]") == "[4, 5, 6, 7]"


def test_a_killed_worker_is_replaced_by_one_that_gets_its_message(kernel):
    kernel.run(f"%%worker --skip-delays\n{TASKS}")
    assert kernel.run("crash_test(counts(add_one), ['kill-worker']).failures") == (
        "[the worker was killed just after line 9, and <b>the count</b> is wrong]"
    )


@pytest.mark.parametrize(
    ("settings", "missing"), [("", "`acks_late` and "), ("acks_late=True", "")], ids=["none", "one"]
)
def test_a_lost_task_is_called_lost_whatever_the_check_says(kernel, settings, missing):
    kernel.run(
        f"%%worker --concurrency 2\n@app.task({settings})\n"
        "def add_one():\n    redis_client.incr('n')"
    )
    assert kernel.run("crash_test(counts(add_one), ['kill']).failures") == (
        f"[the process was killed just before line 4, and the task was lost, for want of {missing}"
        "`reject_on_worker_lost` (the check said: <b>the count</b> is wrong)]"
    )


def test_a_check_that_fails_undisturbed_is_reported_as_that(notebook):
    report = notebook.run("report = crash_test(counts(add_one, total=5))\nreport")
    assert report.startswith("check fails with no fault, so none was tried.")
    assert (
        notebook.run("[(f.fault, f.timeline.attempts) for f in report.failures]") == "[(None, 1)]"
    )


def test_a_check_that_does_not_reset_is_not_blamed_on_a_fault(notebook):
    check = (
        "def once():\n    add_one.delay().get(timeout=20)\n    assert redis_client.get('n') == '1'"
    )
    report = notebook.run(f"redis_client.delete('n')\n{check}\ncrash_test(once)")
    assert "called a second time, `assert redis_client.get('n') == '1'` failed" in report


STUCK = """\
def ends():
    redis_client.delete("lock")
    locked_for_good.delay().get(timeout={})
"""


def test_a_run_that_never_ends_is_a_failure_and_is_not_left_running(notebook):
    found = notebook.run(STUCK.format(3) + "crash_test(ends, ['kill']).failures")
    assert found.startswith("[the process was killed between lines 18 and 20, and the check raised")
    assert found.endswith("TimeoutError while a task was still running]")
    assert notebook.run("timeline(wait=0).trace.unfinished") == "{}"


def test_an_interrupt_leaves_nothing_running_and_the_worker_ready(notebook):
    check = (
        "def check():\n    redis_client.delete('lock')\n    interrupts.delay(os.getpid()).get(60)"
    )
    assert "KeyboardInterrupt" in notebook.error(f"{check}\ncrash_test(check, ['duplicate'])")
    assert notebook.run("timeline(wait=0).trace.tasks") == "{}"  # a new worker, with none yet
    assert "held in" in notebook.run("crash_test(counts(loop, 1, total=0))")


@pytest.mark.parametrize(
    ("options", "call", "says"),
    [
        ("", "crash_test(counts(add_one))", "use `%%worker --concurrency 2`"),
        ("--pool threads -c 4", "crash_test(counts(add_one), ['kill'])", "needs a prefork worker"),
        ("-c 2", "crash_test(add_one)", "takes a plain function"),
        ("-c 2", "crash_test(counts(add_one), ['hang'])", "The faults are 'kill'"),
        ("-c 2", "crash_test(counts(add_one), max_runs=0)", "`max_runs` is a whole number"),
        ("-c 2", "crash_test(lambda: None)", "ran no task on the worker"),
        ("-c 2", "crash_test(lambda: add_one.delay())", "must wait for its task"),
    ],
)
def test_what_cannot_be_tested_is_refused_with_the_remedy(kernel, options, call, says):
    kernel.run(f"%%worker {options}\n{TASKS}")
    assert says in kernel.error(call)


def test_a_rate_limit_does_not_hide_a_race(kernel):
    limited = TASKS.replace("(acks", "(rate_limit='1/m', acks")
    kernel.run(f"%%worker -c 2 --skip-delays\n{limited}")
    assert kernel.run("[f.line for f in crash_test(counts(add_one), ['rival']).failures]") == "[9]"


def test_a_rival_is_no_part_of_the_chain(notebook):
    check = "def check():\n    assert timeline((loop.si(1) | loop.si(0))()).attempts in (2, 3)"
    assert notebook.run(f"{check}\ncrash_test(check, ['rival']).failures") == "[]"


OTHERS = """\
%%worker -c 2 --skip-delays
import contextlib, dataclasses, time
from celery_singleton import Singleton

safely = app.task(acks_late=True, reject_on_worker_lost=True)

@dataclasses.dataclass
class Order:
    number: int

@safely
def child():
    redis_client.set("n", Order(1).number)

@safely
def sends_on_commit():
    with contextlib.ExitStack() as commit:
        commit.callback(lambda: redis_client.set("lock", 1, nx=True) and child.delay())

@app.task(base=Singleton)
def alone():
    redis_client.incr("n")

@app.task(time_limit=1.5)
def limited():
    time.sleep(0.8)
    redis_client.set("n", 1)

def once(task):
    def check():
        redis_client.delete("n", "lock")
        task.delay().get(timeout=20)
        return redis_client.get("n") == "1"
    return check
"""


def test_a_kill_comes_between_a_commit_and_what_is_sent_after_it(kernel):
    kernel.run(OTHERS)
    [shown] = kernel.outputs("crash_test(once(sends_on_commit), ['kill'])")
    assert re.findall("^- (.*)", shown.data["text/plain"], re.MULTILINE) == [
        "the process was killed within the end of the `with` on line 17, before sending child,"
        " and the check returned False"
    ]
    assert "<string>" not in shown.data["text/plain"]
    assert shown.data["text/html"].count('<label class="bad">') == 1


def test_a_guard_on_sending_stops_a_rival_and_not_a_duplicate(kernel):
    kernel.run(OTHERS)
    kernel.run("failures = crash_test(once(alone), ['rival', 'duplicate']).failures")
    assert kernel.run("[f.fault for f in failures if f.step.what == 'INCRBY']") == "['duplicate']"
    # Its `on_success` has removed the guard by the last step.
    assert kernel.run("[f.step.is_last for f in failures if f.fault == 'rival']") == "[True]"


def test_a_time_limit_that_the_pause_used_up_is_not_blamed_on_the_task(kernel):
    kernel.run(OTHERS)
    found = kernel.run("r = crash_test(once(limited), ['duplicate'])\nr.failures, bool(r)")
    assert found == "([], False)"
    assert "the pause used up the task's time limit" in kernel.run("r")


def test_only_a_report_in_a_cell_hides_its_marks_and_only_if_there_are_some(notebook, tmp_path):
    [shown] = notebook.outputs("report = crash_test(counts(add_one), ['kill'])\nreport")
    notebook.run(f"report.save({str(tmp_path / 'report.html')!r})")
    [always_fails] = notebook.outputs("crash_test(counts(add_one, total=5))")
    pages = [each.data["text/html"] for each in (shown, always_fails)]
    pages.append((tmp_path / "report.html").read_text())
    assert ['rl-crash rl-open"' in page for page in pages] == [False, True, True]
    assert ['name="rl-all"' in page for page in pages] == [True, False, False]
