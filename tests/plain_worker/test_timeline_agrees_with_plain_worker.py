"""The timeline of a generated task says what a plain `celery worker` does with the same source.

PLAIN_WORKER_CASES and PLAIN_WORKER_SEED choose the sample:

    PLAIN_WORKER_CASES=300 pytest -n 2 tests/plain_worker
"""

import contextlib
import functools
import os

import pytest
from kernels import Kernel
from lab_side import OPENING, differences, timeline_of
from plain_side import plain_worker, redis_server
from task_cases import DIMENSIONS, sample
from task_project import Project
from task_source import library_source

DEFAULT_COUNT, DEFAULT_SEED = 16, 1
SEED = int(os.environ.get("PLAIN_WORKER_SEED", DEFAULT_SEED))
COUNT = int(os.environ.get("PLAIN_WORKER_CASES", DEFAULT_COUNT))
# In this order, neighbours share a plain worker.
CASES = sorted(sample(COUNT, SEED), key=lambda case: (case.backend, case.pool))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("plain")
    with redis_server(root) as url:
        yield Project(root, CASES, url)


@pytest.fixture(scope="module")
def run_plainly(project, request):
    with plain_worker(project, *request.param) as run:
        yield run


@pytest.fixture(scope="module")
def notebook(project):
    """Django can be set up only once in a process, and for good, so it has a kernel to itself."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def kernel(with_django):
            opened = stack.enter_context(contextlib.closing(Kernel(project.folder)))
            opened.run(OPENING)
            return opened

        yield lambda case: kernel(case.backend == "django_db")


@pytest.mark.parametrize(
    ("run_plainly", "case"),
    [pytest.param((case.backend, case.pool), case, id=str(case)) for case in CASES],
    indirect=["run_plainly"],
    scope="module",
)
def test_the_timeline_says_what_a_plain_worker_does(project, notebook, run_plainly, case):
    text = timeline_of(notebook(case), project.cell(case))
    plain = run_plainly(case)

    found = differences(text, plain, case.swallowing_line)
    if case.handler_meets_a_retry and plain["a Retry arrived"] == bool(case.swallowing_line):
        found.insert(0, "the generator is wrong about whether the Retry reaches the plain worker")
    if found:
        sections = {
            f"{case}, seed {SEED}": project.cell(case),
            "in another folder": library_source(case),
            "plain worker": "\n".join(f"{label + ':':<18}{said}" for label, said in plain.items()),
            "lab": text,
        }
        shown = [f"\n--- {title}\n{body.strip()}" for title, body in sections.items() if body]
        pytest.fail("\n".join([*found, *shown]), pytrace=False)


def test_the_default_sample_has_every_value_and_both_fates_of_a_retry():
    cases = sample(DEFAULT_COUNT, DEFAULT_SEED)
    for name, values in DIMENSIONS.items():
        assert {getattr(case, name) for case in cases} == set(values)
    fates = {bool(case.swallowing_line) for case in cases if case.handler_meets_a_retry}
    assert fates == {True, False}


PLAIN = {
    "attempts": "2",
    "caller got": "nothing, get() raised ValueError: another error",
    "backend says": "FAILURE ValueError: another error",
}
TRUE_STORY = """\
Retry is swallowed
    caught at library.py:9: except Exception:
attempts:         2
caller got:       nothing, get() raised builtins.ValueError
backend says:     FAILURE ValueError: another error
"""


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("Retry is swallowed", "Retry reaches the worker"),
        ("except Exception:", "except Retry:"),
        ("attempts:         2", "attempts:         1"),
        ("attempts:         2", ""),
        ("builtins.ValueError", "KeyError"),
        ("raised builtins.ValueError", "timed out"),
        ("another error", "some error"),
        ("FAILURE ValueError: another error", "PENDING"),
    ],
)
def test_one_false_line_is_one_difference(true, false):
    assert differences(TRUE_STORY, PLAIN, "except Exception:") == []
    assert len(differences(TRUE_STORY.replace(true, false), PLAIN, "except Exception:")) == 1


def test_a_retry_that_arrived_may_not_be_called_swallowed():
    assert len(differences(TRUE_STORY, PLAIN, None)) == 1
