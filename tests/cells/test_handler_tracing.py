"""The trace names the line that stopped a Retry, however it is written and wherever it is."""

import re
import textwrap

import pytest
from cells import rows

from retrylab.draw.timeline import Timeline
from retrylab.grading.experiments import Experiment, run_experiments

RETRY = "self.retry(countdown=60)"
GUARDED = f"try:\n    {RETRY}\nexcept Retry:\n    raise\n"
CASES = {
    f"try: {RETRY}\nexcept KeyError: pass\nexcept Exception: pass": "except Exception: pass",
    f"try:\n    {RETRY}\nexcept:\n    pass": "except:",
    f"try:\n    {RETRY}\nexcept (\n    KeyError,\n    Retry,\n) as e:\n    pass": "except (",
    f"with suppress(Exception):\n    {RETRY}": "with suppress(Exception):",
    f"with suppress(Exception): {RETRY}\nreturn 1": f"with suppress(Exception): {RETRY}",
    f"with suppress(Exception):\n    {RETRY}\nreturn 1": "with suppress(Exception):",
    f"with suppress(Retry):\n  with suppress(KeyError):\n    {RETRY}": "with suppress(Retry):",
    f"try:\n    {RETRY}\nfinally:\n    return 1": "return 1",
    f"try:\n    try: {RETRY}\n    except Retry: print('a'); raise\nfinally:\n    return 1": (
        "return 1"
    ),
    f"for _ in 'a':\n    try:\n        {RETRY}\n    finally:\n        continue": "continue",
    f"try:\n    {RETRY}\nfinally:\n    print('tidy')\n    1 / 0": "1 / 0",
    f"try:\n    {RETRY}\nexcept Retry as e:\n    raise KeyError from e": "except Retry as e:",
    f"try:\n    {RETRY}\nexcept Retry: raise KeyError": "except Retry: raise KeyError",
    f"try:\n    {RETRY}\nexcept* Retry:\n    pass": "except* Retry:",
    f"try:\n{textwrap.indent(GUARDED, '    ')}except BaseException:\n    pass": (
        "except BaseException:"
    ),
    f"with suppress(Exception):\n{textwrap.indent(GUARDED, '    ')}": "with suppress(Exception):",
    f"try:\n    {RETRY}\nexcept Exception as e:\n    if not e:\n        raise": (
        "except Exception as e:"
    ),
    "@contextmanager\ndef quiet():\n    try: yield\n    except Exception: pass\n"
    f"with quiet():\n    {RETRY}\nreturn 1": "except Exception: pass",
    f"async def work():\n    {RETRY}\n"
    "async def safely():\n    try:\n        await work()\n    except Exception:\n        pass\n"
    "asyncio.run(safely())": "except Exception:",
    f"async def work():\n    with suppress(KeyError):\n        {RETRY}\n"
    "async def every():\n    await asyncio.gather(work(), return_exceptions=True)\n"
    "asyncio.run(every())": "not a handler, but the code that ran it, such as asyncio",
    # A debugger takes the trace function, so the handler is found from the traceback.
    f"sys.settrace(None)\ntry:\n{textwrap.indent(GUARDED, '    ')}except KeyError:\n    pass\n"
    "except Exception as e:\n    pass": "except Exception as e:",
    f"with suppress(KeyError):\n    {RETRY}": None,
    f"try:\n    {RETRY}\nexcept Retry: raise\nexcept Exception: pass": None,
    f"try:\n    {RETRY}\nexcept Exception as e:\n    print(e)\n    raise e": None,
    f"try:\n    {RETRY}\nexcept Exception as e:\n    kept = e\nraise kept": None,
    f"try:\n    {RETRY}\nfinally:\n    print('tidy')": None,
    f"try:\n    {RETRY}\nfinally:\n    try:\n        1 / 0\n    except:\n        pass": None,
    f"try:\n    1 / 0\nexcept ZeroDivisionError:\n    {RETRY}\nexcept Exception:\n    pass": None,
    "@contextmanager\ndef logged():\n    try:\n        yield\n    except:\n        raise\n"
    f"with logged():\n    {RETRY}": None,
    "raise self.retry(countdown=60, throw=False)": None,
}


@pytest.fixture(scope="module")
def runs():
    header = (
        "import asyncio, sys\nfrom contextlib import contextmanager, suppress\n"
        "from celery.exceptions import Retry\n@app.task(bind=True)\ndef task(self):\n"
    )
    experiments = [
        Experiment(header + textwrap.indent(body, "    "), "task.delay()") for body in CASES
    ]
    return dict(zip(CASES, run_experiments(experiments, share_workers=True), strict=True))


@pytest.mark.parametrize(("body", "handler"), CASES.items())
def test_the_swallowing_line_is_quoted_and_no_other(runs, body, handler):
    trace = runs[body].trace
    assert len(trace.retries) == 1
    assert [caught.source for caught in trace.swallowed_retries] == ([handler] if handler else [])
    if handler:
        assert "raised again" not in repr(Timeline(trace))


@pytest.mark.parametrize("body", [RETRY, "print('a'); redis_client.ping()"])
def test_a_handler_on_one_line_is_drawn_as_it_would_be_on_two(body):
    header = (
        "def other():\n    print('which?')\n    return KeyError\n"
        "@app.task(bind=True)\ndef task(self):\n    try: 1 / 0\n    except other(): print('no')\n"
    )
    experiments = [
        Experiment(f"{header}    except ZeroDivisionError:{gap}{body}", "task.delay()")
        for gap in (" ", "\n        ")
    ]
    one, two = (repr(Timeline(run.trace)) for run in run_experiments(experiments))
    assert rows(one) == rows(two)
    assert re.findall(r"caught at line \d+: except (\w+)", one) == ["ZeroDivisionError"]


LIBRARY = """\
import functools
from celery import Task

def shielded(function):
    @functools.wraps(function)
    def call(*args):
        try:
            return function(*args)
        except BaseException:
            return "shielded"
    return call

class Shielded(Task):
    def __call__(self, *args):
        try:
            return super().__call__(*args)
        except BaseException:
            return "shielded"
"""
BODY = f"(self):\n{textwrap.indent(GUARDED, '    ')}"
REGISTRATIONS = {
    "decorator": (f"@app.task(bind=True)\n@shield.shielded\ndef job{BODY}", 9),
    "base": (f"@app.task(bind=True, base=shield.Shielded)\ndef job{BODY}", 17),
    "shared": (f"@shared_task(bind=True, base=shield.Shielded)\ndef job{BODY}", 17),
    "app-wide base": (
        f"app = Celery(broker='redis://', task_cls=shield.Shielded)\n"
        f"@app.task(bind=True)\ndef job{BODY}",
        17,
    ),
    "put in the registry": (
        f"def run{BODY}\njob = type('Job', (shield.Shielded,), dict(name='job', run=run))()\n"
        "app.tasks.register(job)\njob.bind(app)",
        17,
    ),
}


@pytest.mark.parametrize("where", ["elsewhere", "site-packages"])
@pytest.mark.parametrize("registration", REGISTRATIONS)
def test_a_handler_in_a_library_is_named_and_the_guard_is_not(
    notebook, tmp_path, where, registration
):
    code, line = REGISTRATIONS[registration]
    (tmp_path / where).mkdir()
    (tmp_path / where / "shield.py").write_text(LIBRARY)
    notebook.run(
        f"%%worker\nimport sys\nsys.path.append({str(tmp_path / where)!r})\nimport shield\n"
        f"from celery import Celery, shared_task\nfrom celery.exceptions import Retry\n{code}"
    )
    story = notebook.run("timeline(job.delay())")
    assert "Retry is swallowed" in story
    assert f"caught at shield.py:{line}: except BaseException:" in story
    assert "except Retry" not in story
