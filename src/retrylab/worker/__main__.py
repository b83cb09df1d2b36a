"""Run a worker in a new interpreter, where forking will not do."""

import sys

if __name__ == "__main__":
    from celery import maybe_patch_concurrency

    maybe_patch_concurrency(sys.argv)  # gevent must patch before anything imports sockets

    from retrylab.worker.boot import run

    run()
