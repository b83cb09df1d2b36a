"""Check the stored outputs again and again with every core loaded, to expose races."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time


def burn(parent: int) -> None:
    while os.getppid() == parent:
        sum(range(100_000))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("notebooks", nargs="*", default=["notebooks"])
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")

    cores = os.cpu_count() or 1
    for _ in range(cores):
        multiprocessing.get_context("spawn").Process(
            target=burn, args=[os.getpid()], daemon=True
        ).start()

    check = [sys.executable, "-m", "pytest", "-q", "-n2", "--dist=loadscope", *args.notebooks]
    failures = 0
    for run in range(1, args.runs + 1):
        started = time.monotonic()
        failed = subprocess.run(check).returncode != 0
        failures += failed
        verdict = "FAILED" if failed else "passed"
        print(
            f"Run {run} of {args.runs} {verdict} in {time.monotonic() - started:.0f} s", flush=True
        )
    print(f"{args.runs - failures} of {args.runs} runs passed, with {cores} cores loaded.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
