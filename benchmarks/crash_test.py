"""How long a crash test takes on a task of 15 steps, with both default faults."""

import statistics
import time

from IPython.core.interactiveshell import InteractiveShell

from retrylab import crash_test

RUNS = 3
# There is a step before each command, and one after the last.
CELL = """\
%%worker --concurrency 2
@app.task(acks_late=True, reject_on_worker_lost=True)
def fill():
""" + "".join(f"    redis_client.sadd('filled', {n})\n" for n in range(14))


def main() -> None:
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "retrylab")
    shell.run_cell(CELL).raise_error()
    fill, client = shell.user_ns["fill"], shell.user_ns["redis_client"]

    def all_are_there() -> None:
        client.delete("filled")
        fill.delay().get(timeout=20)
        assert client.scard("filled") == 14

    def seconds() -> float:
        start = time.perf_counter()
        report = crash_test(all_are_there)
        assert (report.steps, len(report.tried), report.failures) == (15, 30, [])
        return time.perf_counter() - start

    median = statistics.median(seconds() for _ in range(RUNS))
    print(f"A crash test of 15 steps and two faults, median of {RUNS}:")
    print(f"  {median:.1f} s (target: at most 5 s)")


if __name__ == "__main__":
    main()
