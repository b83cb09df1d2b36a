"""How soon PostgreSQL is ready once it is installed, and again after an outage."""

import statistics
import time
from contextlib import closing

from retrylab.servers.postgres.private import PrivatePostgres, find_programs

STARTS = 5


def first_and_second_start() -> tuple[float, float]:
    start = time.perf_counter()
    with closing(PrivatePostgres()) as server:
        server.start()
        first = time.perf_counter() - start
        server.stop()
        start = time.perf_counter()
        server.start()
        return first, time.perf_counter() - start


def main() -> None:
    print(f"From {find_programs()}, median of {STARTS}:")  # which may have to fetch it
    first, second = zip(*(first_and_second_start() for _ in range(STARTS)), strict=True)
    print(f"PostgreSQL is ready in {statistics.median(first):.1f} s (target: 5)")
    print(f"After an outage, it is back in {statistics.median(second):.1f} s")


if __name__ == "__main__":
    main()
