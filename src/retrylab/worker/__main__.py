"""Run a worker in a new interpreter, where forking will not do."""

import sys

from retrylab.worker.importing import kept_for_good

if __name__ == "__main__":
    with kept_for_good():
        import celery

        celery.maybe_patch_concurrency(sys.argv)  # gevent must patch before sockets are imported

        import celery.bin.celery

        from retrylab.worker.boot import run

    run()
