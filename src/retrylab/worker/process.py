"""One worker's processes, as whoever started them sees them."""

import multiprocessing.util
import os
import signal
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Iterable

from retrylab.record.describe import without_secrets
from retrylab.record.recorder import Recorder
from retrylab.servers.kill_on_exit import KillOnExit
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import StreamSink
from retrylab.trace import events as ev
from retrylab.trace.text import printable
from retrylab.worker import boot
from retrylab.worker.options import needs_new_interpreter
from retrylab.worker.start_request import REQUEST_VARIABLE, StartRequest


class WorkerProcess:
    def __init__(
        self, namespace: Namespace, request: StartRequest, others: Iterable["WorkerProcess"]
    ) -> None:
        self.namespace = namespace
        self.request = request
        self._running_since: dict[str, float] = {}
        self._exit_code: int | None = None
        self._was_signalled = False
        namespace.write("SET", request.key("request"), request.to_json())
        namespace.write("DEL", namespace.key("running", request.name))
        self._early_errors = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._early_errors.close)
        self._pid = os.fork()
        if self._pid == 0:
            try:
                for other in others:
                    other._kill_on_exit.close_pipe()
                self._become_worker()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        self._kill_on_exit: KillOnExit = KillOnExit(self._pid)

    def _become_worker(self) -> None:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1):  # the log goes into the trace, where it has a limit
            os.dup2(nowhere, stream)
        os.dup2(self._early_errors.fileno(), 2)  # until `boot` has loaded the app
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.environ.update(self.request.environment)
        os.environ[REQUEST_VARIABLE] = self.request.key("request")
        time.tzset()
        if needs_new_interpreter(self.request.options):
            python = sys.executable
            os.execv(python, [python, "-P", "-m", "retrylab.worker", *self.request.options])
        boot.run()
        # As on the way out of a plain worker: kombu puts back what is still unacknowledged.
        multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]

    @property
    def has_ended(self) -> bool:
        if self._exit_code is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            self._exit_code = os.waitstatus_to_exitcode(status) if pid else None
        return self._exit_code is not None

    @property
    def is_leaving(self) -> bool:
        return self._was_signalled

    def death(self) -> str | None:
        """Return how the worker ended, if it has."""
        if not self.has_ended:
            return None
        code = self._exit_code or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        if error := self.namespace.redis.get(self.request.key("fatal")):
            how = f"died of {error}"
        elif not self.namespace.redis.exists(self.request.key("was ready")):
            self._early_errors.seek(0)
            if said := self._early_errors.read()[-2000:].decode(errors="replace").strip():
                how += f" as it started, and had printed:\n{printable(without_secrets(said))}\n"
        return f"The worker {how}"

    def signal(self, name: str) -> None:
        """Send a signal as a container would: SIGKILL to every process, others to the main one."""
        self._was_signalled = True
        if not self.has_ended:
            (os.killpg if name == "SIGKILL" else os.kill)(self._pid, signal.Signals[name])

    def report_end(self) -> None:
        """Record how the worker ended, once its other processes have been killed."""
        client, code = self.namespace.redis, self._exit_code or 0
        is_part_of_the_story = self._was_signalled or client.exists(
            self.request.key("lost its server")
        )
        remedy = "run the cell that starts the worker again"
        self.report("" if is_part_of_the_story else f"{self.death()}: {remedy}.")
        names = {each.value: each.name for each in signal.Signals}  # real-time ones have none
        killed_by = names.get(-code, f"signal {-code}") if code < 0 else ""
        ended = ev.WorkerEnded(killed_by, client.get(self.request.key("fatal")) or "")
        for scope in self.request.sources if client.exists(self.request.key("was ready")) else ():
            Recorder(StreamSink(self.namespace), scope, ev.WORKER).record(ended)

    def report(self, problem: str) -> None:
        self.namespace.write("SET", self.request.key("ended"), problem)

    def overrun(self) -> str | None:
        """Return the cause and the remedy, if an attempt has run for too long."""
        # Our own monotonic clock, which stands still while a laptop sleeps.
        now = time.monotonic()
        running = self.namespace.redis.hgetall(self.namespace.key("running", self.request.name))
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
        if self._exit_code is None:
            os.kill(self._pid, signal.SIGKILL)  # it may not lead its own group yet
        self._kill_on_exit.kill()
        if self._exit_code is None:
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
