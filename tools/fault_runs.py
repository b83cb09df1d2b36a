"""Run the model task through many seeded schedules of faults, and report on each stack."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from faults.schedule import STACKS, play


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=STACKS, action="append", help="default: all four")
    parser.add_argument("--seeds", type=int, default=20, help="how many for each stack")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--logs", type=Path, help="keep each run's logs in a folder under this")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    if args.logs and args.logs.exists():
        parser.error(f"{args.logs} exists: name a new folder")

    totals = {stack: Counter() for stack in args.stack or STACKS}
    for seed in range(args.first, args.first + args.seeds):
        for stack, total in totals.items():
            total.update(run(stack, seed, args.logs))
    print()
    for stack, total in totals.items():
        print(f"{stack}: {listed(total)}")
    return 0 if all(total["passed"] == args.seeds for total in totals.values()) else 1


def run(stack: str, seed: int, logs: Path | None) -> dict[str, int]:
    """Play one seed, print its line, and return its counts."""
    started = time.monotonic()
    with ExitStack() as cleanup:
        parent = logs or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder := parent.resolve() / f"{stack}-{seed}").mkdir(parents=True)
        try:
            report = play(stack, seed, folder)
        except TimeoutError as stuck:
            print(f"{stack}, seed {seed}: FAILED. {stuck}", flush=True)
            return {"runs": 1, "passed": 0}
    counts = {name: value for name, value in vars(report).items() if isinstance(value, int)}
    verdict = f"FAILED ({'; '.join(report.violations)})" if report.violations else "passed"
    print(
        f"{stack}, seed {seed}: {verdict} in {time.monotonic() - started:.0f} s. {listed(counts)}."
        f" Faults: {', '.join(report.faults)}",
        flush=True,
    )
    return {"runs": 1, "passed": int(not report.violations), **counts}


def listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in counts.items())


if __name__ == "__main__":
    sys.exit(main())
