"""Plain `celery worker` processes, under a supervisor that restarts any that exits."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

from retrylab.servers.kill_on_exit import KillOnExit


class Worker:
    def __init__(self, log, environment, options):
        self.log = log
        command = [sys.executable, "-m", "celery", "-A", "model_task", "worker"]
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "-c", "2", "-l", "INFO", "-n", log.stem, *options],
                cwd=log.parent,
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._group = KillOnExit(self.process.pid)

    def is_ready(self):
        return " ready.\n" in self.log.read_text()

    def children(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children()
        return []

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def reap(self, grace=0):
        """Give the worker so many seconds to exit, then kill all that is left of it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self._group.kill()
        self.process.wait()


class Workers:
    def __init__(self, folder, environment):
        self._folder, self._environment = folder, environment
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._started = 0
        self.options = []
        self.running = []
        self.are_supervised = True
        self.crashes = 0  # exits that no signal caused
        threading.Thread(target=self._supervise, daemon=True).start()

    def start(self, count=1):
        with self._lock:
            for _ in range(count):
                self._started += 1
                log = self._folder / f"worker-{self._started}.log"
                self.running.append(Worker(log, self._environment, self.options))

    def stop(self, grace, replace=False):
        """Send SIGTERM to every worker, and SIGKILL after `grace` seconds."""
        with self._lock:
            old, self.running = self.running, []
            self.start(len(old) if replace else 0)
        for worker in old:
            worker.process.terminate()
        for worker in old:
            worker.reap(grace)

    def kill(self, chance):
        """Kill one worker, with its pool."""
        with self._lock:
            chance.choice(self.running).kill()

    def close(self):
        self._closed.set()
        self.stop(grace=0)

    def are_ready(self):
        with self._lock:
            return all(worker.is_ready() for worker in self.running)

    def log(self):
        return "".join(path.read_text() for path in sorted(self._folder.glob("worker-*.log")))

    def _supervise(self):
        while not self._closed.wait(0.2):
            with self._lock:
                for worker in [each for each in self.running if each.process.poll() is not None]:
                    self.crashes += worker.process.returncode >= 0
                    self.running.remove(worker)
                    worker.reap()
                    self.start(int(self.are_supervised))
