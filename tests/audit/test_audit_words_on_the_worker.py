"""The worker judges each message, and then the repair that comes with it.

A case runs twice: as it was audited, and with the edit that its finding asks for.
"""

import re
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from textwrap import indent

import pytest

from retrylab import real_worker, timeline
from retrylab.audit import audit
from retrylab.audit.rules import RULES
from retrylab.trace import events as ev

HEAD = """\
import asyncio, ftplib, os, time
from contextlib import suppress
from datetime import datetime, timedelta, UTC
from celery import Task
from celery.exceptions import Ignore, SoftTimeLimitExceeded, TaskPredicate
from celery.exceptions import TimeLimitExceeded, WorkerLostError
from judged import app, response, store

class Quiet(Task):
    def __call__(self):
        try:
            return self.run()
        except Exception:
            return "gave up"

class Tidy(Task):
    def after_return(self, *args):
        store().delete("d" + __name__)

def work():
    raise OSError("down")

async def again(task):
    task.retry(countdown=5)

@app.task
def add():
    return 2

"""
SHARED = """\
from types import SimpleNamespace
from celery import Celery

app = Celery("judged", broker="redis://localhost:1/0", backend="redis://localhost:1/1")
response = SimpleNamespace(headers={"Retry-After": "120"})

def store():
    return app.backend.client
"""


@dataclass(frozen=True)
class Case:
    """A run is told as how each attempt ended, and then the delays that were asked for."""

    rule: str
    options: str
    body: str
    message: str  # what the finding says will happen
    run: str  # what the worker must then do
    repair: str  # what the finding advises
    edit: tuple[str, str]
    repaired_run: str

    def source(self, repaired):
        text = f"@app.task(bind=True, {self.options})\ndef job(self):\n{indent(self.body, '    ')}"
        return (HEAD + text).replace(*self.edit) if repaired else HEAD + text


def call(rule, arguments, message, run, better, delay, repair=None):
    """A wrong call of retry(). Unless `repair` is given, the finding spells out the better one."""
    body = f"try:\n    work()\nexcept OSError as err:\n    self.retry({arguments})"
    ending = "OSError" if "exc=err" in better else "RuntimeError" if "exc=" in better else SPENT
    edit = (f"retry({arguments})", f"retry({better})")
    repaired_run = f"Retry {ending} [{delay}]"
    return Case(rule, "max_retries=1", body, message, run, repair or better, edit, repaired_run)


def stopped(body, message, run, repair, edit, rule="swallowed-retry"):
    return Case(rule, "max_retries=1", body, message, run, repair, edit, f"Retry {SPENT} [5]")


def defeated(body, repair, edit):
    options = f"{AUTO}, max_retries=1"
    said, repaired_run = "is not retried", "Retry OSError [180]"
    return Case("autoretry-defeated", options, body, said, "returns []", repair, edit, repaired_run)


def setting(options, message, run, repair, edit, repaired_run, body="work()"):
    options = f"max_retries=1, {options}"
    return Case("ignored-setting", options, body, message, run, repair, edit, repaired_run)


def marked(key, repair, edit):
    body = (
        f"if not store().set({key!r} + __name__, 1, nx=True):\n    return\n"
        "try:\n    work()\nexcept OSError:\n    self.retry(countdown=5)"
    )
    return stopped(body, "skips the work", "Retry returns [5]", repair, edit, "mark-before-work")


SPENT = "MaxRetriesExceededError"
AUTO = "autoretry_for=(OSError,)"
STEADY = f"{AUTO}, retry_jitter=False"
HEADER = "response.headers['Retry-After']"
NOTHING = "raises Reject and queues nothing"
DEFAULT = f"Retry {SPENT} [180]"
RETRY = "try:\n    self.retry(countdown=5)\n"
# The last attempt raises MaxRetriesExceededError, which a guard does not let through.
GUARD = ("except Exception:", "except TaskPredicate:\n        raise\n    except Exception:")
NARROW = ("except Exception:", "except OSError:")
SET_MARK = "if not store().set('{}' + __name__, 1, nx=True):"
GIVES_UP = (
    "try:\n    work()\nexcept OSError as err:\n    try:\n        self.retry(exc=err, countdown=5)\n"
    f"    except self.{SPENT}:\n        return 'gave up'"
)
TD = "timedelta(seconds=5)"
KEYWORD, POSITIONAL, TYPE = "unknown-keyword", "positional-argument", "wrong-type"

# fmt: off
CASES = [
    call(KEYWORD, "timeout=5", "default is 180 s", DEFAULT, "countdown=5", 5, "Use `countdown=`"),
    call(KEYWORD, f"timeout={HEADER}", "sets no delay", DEFAULT, f"countdown=int({HEADER})", 120),
    call(KEYWORD, "delay=response.headers.get('Gone')", "sets no delay", DEFAULT,
         "countdown=int(response.headers.get('Gone') or 180)", 180),
    call(KEYWORD, f"delay={TD}", NOTHING, "Reject []", f"countdown={TD}.total_seconds()", 5),
    call(KEYWORD, "error=err", NOTHING, "Reject []", "exc=err", 180, "Use `exc=`"),
    call(KEYWORD, "error=str(err)", "never reaches", DEFAULT, "exc=err", 180, "itself as `exc=`"),
    call(KEYWORD, "tries=0", "sets no limit", DEFAULT, "max_retries=1", 180, "`max_retries=`"),
    call(KEYWORD, "retry_backoff=True", "sets no delay", DEFAULT, "", 180, "Remove"),
    call(KEYWORD, "retries=1", "queues nothing", "(Type|Key)Error []", "", 180, "Remove"),
    call(POSITIONAL, "5", "raises TypeError", "TypeError []", "countdown=5", 5),
    call(POSITIONAL, "err", "raises TypeError", "TypeError []", "exc=err", 180),
    call(POSITIONAL, TD, "raises TypeError", "TypeError []", f"countdown={TD}.total_seconds()", 5),
    call(POSITIONAL, HEADER, "none is queued", "Reject []", f"countdown=int({HEADER})", 120),
    call(POSITIONAL, "5, countdown=9", "TypeError", "TypeError []", "countdown=9", 9, "Remove"),
    call(TYPE, f"countdown={HEADER}", NOTHING, "Reject []", f"countdown=int({HEADER})", 120),
    call(TYPE, f"countdown={TD}", NOTHING, "Reject []", f"countdown={TD}.total_seconds()", 5),
    call(TYPE, "countdown=err", NOTHING, "Reject []", "exc=err", 180),
    call(TYPE, "countdown=datetime.now(UTC)", NOTHING, "Reject []", "eta=datetime.now(UTC)", "*"),
    call(TYPE, "eta=5", NOTHING, "Reject []", "countdown=5", 5),
    call(TYPE, "eta=10 ** 9", NOTHING, "Reject []", "eta=datetime.fromtimestamp(10 ** 9, UTC)",
         "*"),
    call(TYPE, "max_retries='1'", "raises TypeError", "TypeError []", "max_retries=int('1')", 180),
    call(TYPE, "exc='no'", "TypeError once the retries run out", "Retry TypeError [180]",
         "exc=RuntimeError('no')", 180),

    stopped(f"{RETRY}except Exception:\n    pass", "If it returns, it ends in SUCCESS",
            "returns returns [5]", "Catch only the errors you expect", NARROW),
    Case("swallowed-retry", "max_retries=1", f"{RETRY}except Exception:\n    raise KeyError()",
         "the task failed", "KeyError KeyError [5]", "`except TaskPredicate: raise` first",
         ("except Exception:\n        raise", f"{GUARD[1]}\n        raise"), "Retry KeyError [5]"),
    stopped(f"{RETRY}except Exception:\n    raise Ignore()", "records no RETRY",
            "Ignore Ignore [5]", "Catch only the errors you expect", NARROW),
    stopped(f"{RETRY}except* Exception:\n    pass", "`except* Exception` swallows",
            "returns returns [5]", "Catch only the errors you expect.",
            ("except* Exception", "except* OSError")),
    stopped(f"{RETRY}finally:\n    return", "ends in SUCCESS", "returns returns [5]",
            "out of `finally`", ("finally:\n        return", "finally:\n        pass\n    return")),
    stopped("with suppress(Exception):\n    self.retry(countdown=5)", "ends in SUCCESS",
            "returns returns [5]", "Suppress only", ("suppress(Exception)", "suppress(OSError)")),
    Case("swallowed-retry", f"max_retries=1, base=Quiet, {AUTO}", "work()", "ends in SUCCESS",
         "returns returns [180]", "Catch only the errors you expect",
         ("except Exception:", "except KeyError:"), "Retry OSError [180]"),
    stopped("async def main():\n    await asyncio.gather(again(self), return_exceptions=True)\n"
            "asyncio.run(main())", "ends in SUCCESS", "returns returns [5]",
            "Leave `return_exceptions=True` out", (", return_exceptions=True", "")),
    stopped("async def main():\n    async with asyncio.TaskGroup() as group:\n"
            "        group.create_task(again(self))\nasyncio.run(main())",
            "the task failed", "ExceptionGroup ExceptionGroup [5]", "call retry() outside it",
            ("again(self))\n    asyncio.run(main())",
             "asyncio.to_thread(work))\n    try:\n        asyncio.run(main())\n"
             "    except ExceptionGroup:\n        self.retry(countdown=5)")),
    Case("double-retry", "max_retries=2", f"{RETRY}except Exception:\n    self.retry(countdown=5)",
         "can double with every retry", f"{'Retry ' * 3}{f'{SPENT} ' * 4}[5, 5, 5, 5, 5, 5]",
         "`except TaskPredicate: raise` first",
         ("except Exception:\n        self", f"{GUARD[1]}\n        self"),
         f"Retry Retry {SPENT} [5, 5]"),

    defeated("try:\n    work()\nexcept Exception:\n    return 'failed'", "a bare `raise`",
             ("return 'failed'", "raise")),
    defeated("server = ftplib.FTP()\ntry:\n    work()\nexcept Exception:\n    return 'down'\n"
             "server.login()", "a bare `raise`", ("return 'down'", "raise")),
    defeated("with suppress(OSError):\n    work()", "outside the `with` block",
             ("with suppress(OSError):\n        work()", "work()")),
    defeated("try:\n    work()\nfinally:\n    return", "out of `finally`",
             ("finally:\n        return", "finally:\n        pass\n    return")),

    marked("a", "clear it before retrying",
           ("self.retry(", "store().delete('a' + __name__)\n        self.retry(")),
    marked("b", "let it hold the task's id",
           (SET_MARK.format("b"), "store().set('b' + __name__, self.request.id, nx=True)\n"
            "    if store().get('b' + __name__).decode() != self.request.id:")),
    marked("c", "Set the mark after the work",
           (f"{SET_MARK.format('c')}\n        return\n    try:\n        work()",
            "if store().exists('c' + __name__):\n        return\n    try:\n        work()\n"
            "        store().set('c' + __name__, 1)")),
    replace(marked("d", "clear it before retrying", ("def after_return", "def on_retry")),
            options="max_retries=1, base=Tidy"),

    setting("default_retry_delay=10", "Nothing retries job", "OSError []", "Add `autoretry_for`",
            ("delay=10", f"delay=10, {AUTO}"), "Retry OSError [10]"),
    setting("retry_backoff=7", "need autoretry_for", DEFAULT, "give retry() its `countdown=`",
            ("retry_backoff=7)\ndef job(self):\n    self.retry()",
             ")\ndef job(self):\n    self.retry(countdown=7)"),
            f"Retry {SPENT} [7]", body="self.retry()"),
    setting("retry_jitter=False, retry_backoff=8", "need autoretry_for", DEFAULT,
            "`autoretry_for` in place of the call",
            ("=8)\ndef job(self):\n    self.retry()", f"=8, {AUTO})\ndef job(self):\n    work()"),
            "Retry OSError [8]", body="self.retry()"),
    setting(f"{STEADY}, retry_backoff=3600", "is cut to 600 s", "Retry OSError [600]",
            "Set `retry_backoff_max`", ("=3600", "=3600, retry_backoff_max=3600"),
            "Retry OSError [3600]"),
    setting(f"{STEADY}, retry_backoff_max=9", "need retry_backoff", "Retry OSError [180]",
            "Set `retry_backoff`", ("max=9", "max=9, retry_backoff=7"), "Retry OSError [7]"),
    setting(f"{STEADY}, retry_backoff=2, default_retry_delay=9", "`default_retry_delay` has no",
            "Retry OSError [2]", "set `retry_backoff` to the first delay",
            ("2, default_retry_delay=9", "9"), "Retry OSError [9]"),
    setting(f"{STEADY}, retry_backoff=2, retry_kwargs={{'countdown': 9}}", "`countdown` has no",
            "Retry OSError [2]", "set `retry_backoff` to the first delay",
            ("2, retry_kwargs={'countdown': 9}", "9"), "Retry OSError [9]"),
    setting("time_limit=1, autoretry_for=(TimeLimitExceeded,)", "fails with no retry",
            "TimeLimitExceeded []", "list SoftTimeLimitExceeded",
            ("time_limit=1, autoretry_for=(", "soft_time_limit=1, autoretry_for=(Soft"),
            "Retry SoftTimeLimitExceeded [180]", body="time.sleep(60)"),
    setting("autoretry_for=(WorkerLostError,)", "fails with no retry", "WorkerLostError []",
            "set `acks_late` and `reject_on_worker_lost`",
            ("max_retries=1, autoretry_for=(WorkerLostError,)",
             "acks_late=True, reject_on_worker_lost=True"),
            "WorkerLostError returns []",
            body="if store().incr(__name__) == 1:\n    os.kill(os.getpid(), 9)"),

    *(Case("dead-handler", "max_retries=1", GIVES_UP, "never runs", "Retry OSError [5]", repair,
           edit, "Retry returns [5]")
      for repair, edit in [("leave `exc=` out", ("exc=err, ", "")),
                           ("Catch the error that you pass", (f"self.{SPENT}", "OSError"))]),

    Case("get-in-task", "", "return add.delay().get()", "raises RuntimeError", "RuntimeError []",
         "joined by a chain", ("return add.delay().get()", "(add.si() | add.si()).delay()"),
         "returns []"),
]
# fmt: on


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Each case's two modules, on one running worker."""
    folder = tmp_path_factory.mktemp("judged")
    (folder / "judged.py").write_text(SHARED)
    names = {}
    for number, case in enumerate(CASES):
        for repaired in (False, True):
            name = names[case, repaired] = f"judged_{number}_{repaired}"
            (folder / f"{name}.py").write_text(case.source(repaired))
    report = audit([folder])
    assert not report.problems
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        modules = {key: import_module(name) for key, name in names.items()}
        with real_worker(sys.modules["judged"].app, pool="prefork"):
            yield {
                key: (module.job, [f for f in report.findings if f.path == module.__file__])
                for key, module in modules.items()
            }


def ending_of(attempt):
    for kind, error in {"hard limit": "TimeLimitExceeded", "lost": "WorkerLostError"}.items():
        if any(stop.kind == kind for stop in attempt.of(ev.Intervened)):
            return error
    return attempt.ending.exception or "returns"


def assert_runs_as(job, expected):
    result = job.delay()
    story = timeline(result)
    attempts = [a for a in story.trace.attempts if a.message.task_id == result.id]
    endings = " ".join(map(ending_of, attempts))
    delays = ", ".join(f"{delay:g}" for delay in story.delays)
    pattern = expected.replace("[", r"\[").replace("*", ".+")
    assert re.fullmatch(pattern, f"{endings} [{delays}]"), story


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_the_message_comes_true_and_the_repair_works(versions, case):
    job, [finding] = versions[case, False]
    assert finding.rule == case.rule
    assert case.message in finding.message
    assert_runs_as(job, case.run)

    assert case.repair in finding.repair
    job, findings = versions[case, True]
    assert findings == []
    assert_runs_as(job, case.repaired_run)


def test_every_rule_is_put_to_the_worker():
    assert {case.rule for case in CASES} == {rule.name for rule in RULES}
