"""The trace names the line that stopped a Retry, however it is written."""

import textwrap

import pytest

from retrylab.grading.experiments import Experiment, run_experiments

RETRY = "self.retry(countdown=60)"
CASES = {
    f"try: {RETRY}\nexcept KeyError: pass\nexcept Exception: pass": "except Exception: pass",
    f"try:\n    {RETRY}\nexcept:\n    pass": "except:",
    f"try:\n    {RETRY}\nexcept (\n    KeyError,\n    Retry,\n) as e:\n    pass": "except (",
    f"with suppress(Exception):\n    {RETRY}": "with suppress(Exception):",
    f"with suppress(Exception):\n    {RETRY}\nreturn 1": "with suppress(Exception):",
    f"try:\n    {RETRY}\nfinally:\n    return 1": "return 1",
    f"try:\n    {RETRY}\nexcept Retry as e:\n    raise KeyError from e": "except Retry as e:",
    f"try:\n    try:\n        {RETRY}\n    except Retry:\n        raise\nexcept BaseException:\n"
    "    pass": "except BaseException:",
    "@contextmanager\ndef quiet():\n    try: yield\n    except Exception: pass\n"
    f"with quiet():\n    {RETRY}\nreturn 1": "except Exception: pass",
    f"with suppress(KeyError):\n    {RETRY}": None,
    f"try:\n    {RETRY}\nexcept Retry: raise\nexcept Exception: pass": None,
    f"try:\n    {RETRY}\nfinally:\n    print('tidy')": None,
    f"try:\n    1 / 0\nexcept ZeroDivisionError:\n    {RETRY}\nexcept Exception:\n    pass": None,
}


@pytest.fixture(scope="module")
def runs():
    header = (
        "from contextlib import contextmanager, suppress\nfrom celery.exceptions import Retry\n"
        "@app.task(bind=True)\ndef task(self):\n"
    )
    experiments = [
        Experiment(header + textwrap.indent(body, "    "), "task.delay()") for body in CASES
    ]
    return dict(zip(CASES, run_experiments(experiments, share_workers=True), strict=True))


@pytest.mark.parametrize(("body", "handler"), CASES.items())
def test_the_swallowing_line_is_quoted(runs, body, handler):
    trace = runs[body].trace
    assert len(trace.retries) == 1
    assert [caught.source for caught in trace.swallowed_retries] == ([handler] if handler else [])
