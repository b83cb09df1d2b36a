"""How soon RabbitMQ is ready once it is installed, and a worker on it, and its memory."""

import statistics
import time

import psutil
from IPython.core.interactiveshell import InteractiveShell

from retrylab.servers.rabbitmq.private import PrivateRabbitMQ

CELL = "%%worker\napp.conf.broker_url = {!r}\n@app.task\ndef add(x, y):\n    return x + y"
STARTS = 3
RUNS = 9


def server_start(server: PrivateRabbitMQ) -> float:
    start = time.perf_counter()
    server.start()
    return time.perf_counter() - start


def first_result(shell: InteractiveShell, broker: str) -> float:
    start = time.perf_counter()
    shell.run_cell(CELL.format(broker)).raise_error()
    shell.run_cell("assert add.delay(2, 3).get(timeout=30) == 5").raise_error()
    return time.perf_counter() - start


def main() -> None:
    server = PrivateRabbitMQ()
    server.start()  # which may have to fetch it
    ready = statistics.median(server_start(server) for _ in range(STARTS))
    memory = [child.memory_full_info() for child in psutil.Process().children(recursive=True)]
    server.stop()
    print(f"RabbitMQ is ready in {ready:.1f} s, median of {STARTS} (target: 15)")
    print(f"It holds {sum(each.rss for each in memory) / 1e6:.0f} MB RSS")

    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "retrylab")
    first_result(shell, "amqp://")  # which starts the lab's own
    print(f"A %%worker cell to its first result, median of {RUNS} (target: 1 s):")
    for broker in ("amqp://", "redis://"):
        seconds = statistics.median(first_result(shell, broker) for _ in range(RUNS))
        print(f"  {broker:<9}{seconds:.2f} s")


if __name__ == "__main__":
    main()
