"""The story does not depend on which of two unrelated events Redis received first."""

import random
from collections import defaultdict

from cells import SWALLOWING_FETCH
from retrylab.trace.order import causal_order

from retrylab.grading.experiments import Experiment, run_experiments
from retrylab.trace import events as ev


def test_two_independent_tasks_read_the_same_however_they_interleave():
    caller = "site.script('a', 'down', 'ok')\nsite.script('b', 'down', 'ok')\n"
    [run] = run_experiments([Experiment(SWALLOWING_FETCH, caller + "[*map(fetch.delay, 'ab')]")])
    sent = [e for e in run.trace.recorded if e.strand == ev.CALLER]
    by_task = defaultdict(list)
    for event in run.trace.recorded:
        if event.strand != ev.CALLER:
            by_task[run.trace.deliveries[event.strand].message.task_id].append(event)
    assert len(by_task) == 2

    for seed in range(50):
        turns = [task for task, events in by_task.items() for _ in events]
        random.Random(seed).shuffle(turns)
        pending = {task: iter(events) for task, events in by_task.items()}
        interleaved = [*sent[:-1], *(next(pending[task]) for task in turns), sent[-1]]
        assert causal_order(interleaved) == run.trace.events
