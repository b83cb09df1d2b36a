"""Where the lab stops runaway code. book/lab.md states these for learners."""

import os

ATTEMPT_SECONDS = float(os.environ.get("RETRYLAB_ATTEMPT_SECONDS", "30"))
ATTEMPTS_PER_TASK = 50
ATTEMPTS_PER_PROJECT_TASK = 200  # under `real_worker`, where `max_retries` is a real one
ATTEMPTS_PER_CALL = 10_000  # a task, and every task that it sends in turn
GENERATIONS = 500  # tasks in a line, each sent by the one before
LOG_LINES_PER_ATTEMPT = 200
STEPS_PER_ATTEMPT = 500
LAST_ATTEMPT_SECONDS = 10  # for one that is still running as `real_worker` ends
CRASH_RUNS = 1000  # unless `max_runs` says otherwise
CRASH_VISITS = 3  # to one effect, as in a loop, once a run has failed
POOL_PROCESSES = 16
WORKERS = 4
RETRIES_IN_AN_OUTAGE = 25  # of one operation, whose sleeps are skipped. Celery's own give up by 20
WORKER_START_SECONDS = 30
VALUE_CHARACTERS = 200
SOURCE_LINES = 80  # of a task, for its replay
REPLAY_STEPS = 80

# A message with a longer delay is shown as scheduled, and not waited for.
LONGEST_AWAITED_DELAY = 10
