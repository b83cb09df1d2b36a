"""`python -m workflow_caller plain|lab` runs the cases on its input, and prints their notes."""

import json
import os
import sys
from pathlib import Path

from workflow_tasks import app, idle, signature

NOTES = Path(os.environ["NOTES"])


def notes():
    return [json.loads(line) for line in NOTES.read_text().splitlines()]


def on_a_plain_worker(case):
    """The worker has one process, so it is done once two tasks in a row find nothing between."""
    signature(case["workflow"]).delay()
    while [note for note in notes() if note[0] == "sent"][-2:] != [["sent", idle.name]] * 2:
        idle.delay().get(timeout=120)
    assert "retrylab" not in sys.modules
    return {}


def in_the_lab(case):
    from retrylab import timeline

    story = timeline(signature(case["workflow"]).delay(), wait=120)
    return {"remarks": story.errors + story.problems, "story": repr(story)}


def run(cases, run_one):
    for case in cases:
        NOTES.write_text("")
        yield run_one(case) | {"notes": notes()}


if __name__ == "__main__":
    cases = json.load(sys.stdin)
    if sys.argv[1] == "plain":
        print(json.dumps(list(run(cases, on_a_plain_worker))))
    else:
        from retrylab import real_worker

        with real_worker(app, pool="prefork"):
            print(json.dumps(list(run(cases, in_the_lab))))
