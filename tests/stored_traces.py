"""Traces that a real worker recorded, so that tests of pictures need no worker.

To record them again: `.venv/bin/python tests/stored_traces.py [NAME ...]`.
tests/cells/test_stored_traces.py checks that a worker still does the same.
"""

import sys
from dataclasses import replace
from pathlib import Path

from retrylab.draw.timeline import Timeline
from retrylab.trace import events as ev
from retrylab.trace import storage

FOLDER = Path(__file__).parent / "trace" / "stored"

SWALLOWING = """\
from retrylab.crawler import SiteDown, site

@app.task(bind=True)
def fetch(self, url):
    try:
        try:
            site.get(url)
        except SiteDown as err:
            self.retry(exc=err, countdown=0.5)
        return "done"
    except Exception:
        return "gave up"
"""
LATE = """\
from retrylab.crawler import site

@app.task(acks_late=True, reject_on_worker_lost=True, autoretry_for=[Exception])
def fetch(url):
    return len(site.get(url).text)
"""
EXPIRING = """\
from retrylab.crawler import SiteDown, site

app.conf.result_expires = 600

@app.task(autoretry_for=[SiteDown])
def fetch(url):
    site.get(url)

@app.task(autoretry_for=[SiteDown], default_retry_delay=900)
def patient(url):
    site.get(url)
"""
MARKUP = """\
@app.task(bind=True)
def report(self, *states):
    for state in states:
        self.update_state(state=state)
    return '<img>'
"""
ROUTED = """\
from kombu import Exchange, Queue

app.conf.task_queues = [Queue('celery'), Queue('a', Exchange('t', 'topic'), 'x.#')]

@app.task
def one():
    return 1
"""
SKIP = "--skip-delays"
HOLD = "site.script('u', 'hold', 'ok'); result = fetch.delay('u'); site.wait_until_held('u')\n"


def answered(*script, task="fetch"):
    return f"site.script('u', *{script}); result = {task}.delay('u')\n"


GET = "result.get(timeout=30)\n"

# The arguments of each run's Experiment: the cell, the caller, and the worker's options.
RUNS = {
    "swallowed-retry": (SWALLOWING, answered("down", "ok")),
    "dropped-write": (SWALLOWING + "app.conf.task_track_started = True", answered("down", "ok")),
    "killed-process": (LATE, answered("kill", "down", "ok"), SKIP),
    "get-waits": (LATE, answered("down", "ok") + GET, SKIP),
    "get-comes-late": (LATE, answered("ok") + "settle()\n" + GET),
    "thirty-tasks": (LATE, "for _ in range(30): fetch.delay('v')"),
    "scheduled-retry": (LATE, answered("down")),
    "reset": (
        LATE,
        HOLD + "workers.wait_until_taken(fetch.delay('held'))\n"
        "fetch.apply_async(['queued'], queue='unread'); workers.reset()",
        "--queues celery",
    ),
    "reset-then-send": (LATE, HOLD + "workers.reset(); fetch.delay('v')"),
    "killed-then-reset": (
        LATE,
        HOLD + "workers.signal('SIGKILL'); workers.reset(); fetch.delay('v')",
    ),
    "killed-worker": (
        LATE,
        HOLD + "workers.signal('SIGKILL'); workers.start('new')",
        f"{SKIP} --hostname old",
    ),
    "purged": (LATE, "workers.stop(); fetch.delay('u'); app.control.purge(); workers.start('new')"),
    "unrouted": (ROUTED, "one.apply_async(exchange='t', routing_key='typo')"),
    "retries-then-fails": (EXPIRING, answered("down", "down", "gone"), SKIP),
    "succeeds": (EXPIRING, answered("ok") + GET),
    "expires": (EXPIRING, answered("ok") + GET + "fetch.apply_async(['u'], countdown=900)", SKIP),
    "forgotten": (EXPIRING, answered("ok") + GET + "result.forget()"),
    "expires-between-attempts": (EXPIRING, answered("down", "ok", task="patient"), SKIP),
    "markup": (MARKUP, """report.delay('"><img>', 'PENDING')"""),
}


def path_of(name):
    return FOLDER / f"{name}.json"


def stored(name):
    return Timeline(storage.load(path_of(name)))


def record(names):
    """Run each on a real worker, and return its trace."""
    from retrylab.grading.experiments import Experiment, run_experiments  # this imports Celery

    runs = run_experiments([Experiment(*RUNS[name]) for name in names])
    traces = {}
    for name, run in zip(names, runs, strict=True):
        assert not (run.error or run.trace.problem), f"{name}: {run.error or run.trace.problem}"
        # The worker's log can name the paths of the machine that it ran on.
        kept = [e for e in run.trace.recorded if not isinstance(e, ev.Logged) or e.printed]
        traces[name] = replace(run.trace, recorded=kept)
    return traces


if __name__ == "__main__":
    for name, trace in record(sys.argv[1:] or list(RUNS)).items():
        storage.save(trace, path_of(name))
