"""Learners' containers run a lesson at once: does it pass, and what host does a class need?"""

import argparse
import math
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from _docker import docker
from _jupyter import Jupyter, running
from _lesson import LESSON, ROOT, run_lesson

from retrylab.learner.containers import build_image, require_docker
from retrylab.servers.process import free_ports

CLASS_SIZE = 30
HUB_AND_SYSTEM_GB = 2
# The second name is cgroup v1's.
PEAK_MEMORY = (
    "cd /sys/fs/cgroup; cat memory.peak 2>/dev/null || cat memory/memory.max_usage_in_bytes"
)


def learner_command(name: str, image: str) -> list[str]:
    port = free_ports(1)[0]
    serve = f"retrylab copy . && exec jupyter lab -y --no-browser --ip=0.0.0.0 --port={port}"
    return [
        *("docker", "run", "--rm", f"--name={name}", f"--publish=127.0.0.1:{port}:{port}"),
        *("--cap-drop=ALL", image, "sh", "-c", serve),
    ]


def timed_lesson(jupyter: Jupyter, lesson: Path) -> float:
    started = time.monotonic()
    run_lesson(jupyter, lesson)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=10)
    parser.add_argument("--lesson", type=Path, default=LESSON)
    args = parser.parse_args()

    require_docker()
    image = build_image()
    names = [f"retrylab-learner-{secrets.token_hex(4)}" for _ in range(args.learners)]
    with ExitStack() as stack, ThreadPoolExecutor(args.learners) as threads:
        commands = [stack.enter_context(running(learner_command(n, image), ROOT)) for n in names]
        servers = [command.jupyter() for command in commands]
        seconds = list(threads.map(timed_lesson, servers, [args.lesson] * args.learners))
        peaks = [int(docker("exec", name, "sh", "-c", PEAK_MEMORY)) / 1e6 for name in names]

    host = math.ceil(CLASS_SIZE * max(peaks) / 1000 + HUB_AND_SYSTEM_GB)
    print(f"{len(seconds)} learners ran {args.lesson.name} at once on {os.cpu_count()} cores.")
    print(f"All passed, in {min(seconds):.0f} to {max(seconds):.0f} s.")
    print(f"Peak memory per learner, file cache included: {min(peaks):.0f} to {max(peaks):.0f} MB.")
    print(
        f"A class of {CLASS_SIZE} needs {host} GB, {HUB_AND_SYSTEM_GB} of them for hub and system."
    )


if __name__ == "__main__":
    main()
