"""How the processor time of `timeline` grows with the number of tasks."""

import statistics
import time

from IPython.core.interactiveshell import InteractiveShell

from retrylab import timeline

RUNS = 3
CELL = """\
%%worker
@app.task
def leaf(n):
    return n

@app.task
def fan_out(count):
    for n in range(count - 1):
        leaf.delay(n)
"""


def processor_seconds(shell: InteractiveShell, tasks: int) -> float:
    """From the send, through the wait, to the picture and its text."""
    shell.run_cell(CELL).raise_error()
    start = time.process_time()
    shown = timeline(shell.user_ns["fan_out"].delay(tasks))
    shown._repr_html_()
    seconds = time.process_time() - start
    assert len(shown.trace.attempts) == tasks and not shown.trace.problem
    return seconds


def main() -> None:
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "retrylab")
    processor_seconds(shell, 10)  # loads the templates
    few, many = (
        statistics.median(processor_seconds(shell, tasks) for _ in range(RUNS))
        for tasks in (100, 1000)
    )
    print(f"Processor time of `timeline`, median of {RUNS}:")
    print(f"  100 tasks {few:.2f} s, 1,000 tasks {many:.2f} s (target: at most 3 s)")
    print(f"  {many / few:.1f} times as much (target: at most 15)")


if __name__ == "__main__":
    main()
