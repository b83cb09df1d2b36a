"""One worker's processes, as whoever started them sees them."""

import os
import signal
import sys
import time
from collections.abc import Iterable

from retrylab.lab.lease import Lease, write_anyway
from retrylab.lab.tether import Tether
from retrylab.lab.worker import boot
from retrylab.lab.worker.options import needs_new_interpreter
from retrylab.lab.worker.start_request import LEASE_VARIABLE, StartRequest


class WorkerProcess:
    def __init__(
        self, lease: Lease, request: StartRequest, others: Iterable["WorkerProcess"]
    ) -> None:
        self.lease = lease
        self.request = request
        self._running_since: dict[str, float] = {}
        self._reaped = False
        write_anyway(lease.redis, ["SET", lease.key("request"), request.to_json()])
        self._pid = os.fork()
        if self._pid == 0:
            try:
                for other in others:
                    other._tether.close_pipe()
                self._become_worker()
            finally:
                os._exit(1)
        self._tether: Tether = Tether(self._pid)

    def _become_worker(self) -> None:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # the log goes into the trace, where it has a limit
            os.dup2(nowhere, stream)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.environ.update(self.request.environment)
        os.environ[LEASE_VARIABLE] = self.lease.id
        time.tzset()
        if needs_new_interpreter(self.request.options):
            python = sys.executable
            os.execv(python, [python, "-P", "-m", "retrylab.lab.worker", *self.request.options])
        boot.run()

    def death(self) -> str | None:
        """How the worker ended, if it has. This is known only once."""
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if not pid:
            return None
        self._reaped = True
        code = os.waitstatus_to_exitcode(status)
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        if error := self.lease.redis.get(self.lease.key("fatal", self.request.token)):
            how = f"died of {error}"
        return f"The worker {how}"

    def reason_to_end(self) -> str | None:
        """The cause and the remedy, if the worker has died or has to be stopped."""
        if death := self.death():
            return f"{death}: run the cell that starts the worker again."

        # Our own monotonic clock, which stands still while a laptop sleeps.
        now = time.monotonic()
        running = self.lease.redis.hgetall(self.lease.key("running"))
        self._running_since = {strand: self._running_since.get(strand, now) for strand in running}
        limit = self.request.attempt_seconds
        for strand, since in self._running_since.items():
            if now - since > limit:
                return (
                    f"The lab stopped the worker, because {running[strand].rpartition('.')[2]} ran"
                    f" past the limit of {limit:g} s for one attempt: mend the task, and run its"
                    " cell again."
                )
        return None

    def kill(self) -> None:
        if not self._reaped:
            os.kill(self._pid, signal.SIGKILL)  # it may not lead its own group yet
        self._tether.kill()
        if not self._reaped:
            os.waitpid(self._pid, 0)
