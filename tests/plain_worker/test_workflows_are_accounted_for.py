"""A generated workflow has no error and no problem exactly if a plain worker does all its work.

With Sentry or OpenTelemetry on, those also see the same in the lab as on the plain worker.
PLAIN_WORKER_CASES and PLAIN_WORKER_SEED choose the sample.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from plain_side import _running, redis_server
from workflow_cases import FAULTY, SOUND, sample

SEED = int(os.environ.get("PLAIN_WORKER_SEED", 1))
CASES = sample(int(os.environ.get("PLAIN_WORKER_CASES", 21)), SEED)


@pytest.fixture(scope="module", params=["sentry", "opentelemetry"])
def runs(request, tmp_path_factory):
    """Each case, with what came of it on a plain worker and in the lab."""
    folder = tmp_path_factory.mktemp("workflows")
    with redis_server(folder) as url, (folder / "worker.log").open("w") as log:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("CELERY_")} | {
            "PYTHONPATH": str(Path(__file__).parent),
            "NOTES": str(folder / "notes"),
            "REDIS": url,
            "TMPDIR": str(folder),
            "WATCHER": request.param,
        }
        call = functools.partial(_call, cwd=folder, env=environment)
        worker = [sys.executable, "-m", "celery", "--app", "workflow_tasks", "worker"]
        worker += ["--concurrency=1", "--without-mingle", "--without-gossip"]
        with _running(worker, cwd=folder, env=environment, stdout=log):
            plain = call("plain")
        return list(zip(CASES, plain, call("lab"), strict=True))


def _call(side, **place):
    command = [sys.executable, "-m", "workflow_caller", side]
    done = subprocess.run(command, input=json.dumps(CASES), capture_output=True, text=True, **place)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def noted(run, *kinds):
    return sorted((note[1:] for note in run["notes"] if note[0] in kinds), key=str)


def test_the_timeline_says_nothing_only_if_all_the_work_was_done(runs):
    for case, plain, lab in runs:
        # A task that raises Ignore has chosen its end. Those after it have not.
        is_whole = len(noted(plain, "done", "ignored")) == case["steps"]
        assert (lab["remarks"] == []) == is_whole, f"seed {SEED}: {case}\n{lab['story']}"


def test_the_timeline_says_so_of_a_run_that_did_the_same_work_and_was_seen_the_same(runs):
    for case, plain, lab in runs:
        if "retries on a mistyped queue" not in case["fates"]:  # which the lab's worker reads
            for kind in ("done", "watcher"):
                assert noted(lab, kind) == noted(plain, kind), f"seed {SEED}: {case}"
    assert any(noted(plain, "watcher") for _, plain, _ in runs)


def test_the_default_sample_has_every_fate():
    assert {fate for case in sample(21, 1) for fate in case["fates"]} == {*SOUND, *FAULTY}
