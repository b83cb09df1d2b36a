"""`workers`: start, signal and stop a notebook's workers, as a deploy does."""

import shlex
import signal
from collections.abc import Callable
from typing import Any

from retrylab.cells.cell import provided_app
from retrylab.cells.cell_lab import CellLab
from retrylab.errors import LabError
from retrylab.testing.handles import handles_in
from retrylab.testing.lab import current_lab
from retrylab.trace import events as ev
from retrylab.trace.message_states import MessageStates
from retrylab.worker.options import checked_name, parse_options

SIGNALS = ("SIGTERM", "SIGINT", "SIGQUIT", "SIGKILL")


class Workers:
    """Controls the workers. Except in `start`, a name may be left out while only one runs."""

    def running(self) -> list[str]:
        """Return the names of the workers that have not exited."""
        return _lab().states.workers.alive

    def reset(self) -> None:
        """End every worker, discard every message, and start the first worker afresh."""
        _lab().workers.restart()

    def start(self, name: str, code: str | None = None, options: str | None = None) -> None:
        """Start one more, by default with the code and the options of the latest to start."""
        lab = _lab()
        parsed = None if options is None else parse_options(options, provided_app())
        make_way_for(checked_name(name))
        lab.workers.join(name, None if code is None else {lab.recorder.scope: code}, parsed)
        _wait(lab, lambda states: True)

    def signal(self, which: str | signal.Signals, name: str | None = None) -> None:
        """Send a signal, and return once the worker has begun to act on it."""
        which = getattr(which, "name", which)
        if which not in SIGNALS:
            raise LabError(f"A worker can be sent {', '.join(SIGNALS)}, not {which!r}.")
        lab = _lab()
        name = _chosen(lab, name)
        roster = lab.states.workers
        steps = roster.shutdown_steps[name]
        _let_it_catch_up(lab, name)
        lab.recorder.record(ev.Signalled(name, str(which)))
        lab.workers.signal(name, str(which))
        _wait(lab, lambda _: name not in roster.alive or roster.shutdown_steps[name] > steps)

    def wait_until_gone(self, name: str | None = None) -> None:
        """Wait until it has exited. With no name, wait for all that were sent a signal."""
        lab = _lab()
        roster = lab.states.workers
        if name is not None and name not in lab.workers.names:
            _chosen(lab, name)
        awaited = list(roster.leaving) if name is None else [name]
        none_was_told = set(lab.workers.names) <= roster.reading.keys()
        if name in roster.reading or none_was_told:
            which = f"The worker {name} is not" if name else "No worker is"
            raise LabError(f"{which} shutting down: send a signal first.")
        _wait(lab, lambda states: not states.a_worker_is_ending)
        if stuck := [each for each in awaited if each in roster.alive]:
            raise LabError(
                f"The worker {stuck[0]} is waiting for a task whose request is on hold:"
                " call `site.release(url)`, or send it SIGKILL."
            )

    def stop(self, name: str | None = None) -> None:
        """Send SIGTERM, and wait until it has exited."""
        name = _chosen(_lab(), name)
        self.signal("SIGTERM", name)
        self.wait_until_gone(name)

    def wait_until_taken(self, *results: Any) -> None:
        """Wait until no message of these tasks is on a queue that a worker reads."""
        task_ids = set(handles_in(results))
        _wait(_lab(), lambda states: not states.is_on_offer(task_ids))

    def disconnect(self, name: str | None = None) -> None:
        """Cut its connection to the broker, as a network might, and wait until it reconnects."""
        lab = _lab()
        name = _chosen(lab, name)
        lab.workers.require_broker()
        _let_it_catch_up(lab, name)
        lab.recorder.record(ev.Disconnected(name))
        lab.workers.ask(name, "disconnect")
        _wait(lab, lambda states: True)


workers = Workers()


def make_way_for(name: str) -> None:
    """Stop the worker of this name, as when its cell is run again."""
    if name in workers.running():
        _lab().settle()
        workers.stop(name)


def _lab() -> CellLab:
    lab = current_lab("start or stop a worker")
    if not isinstance(lab, CellLab):
        raise LabError("`workers` is for notebooks: `real_worker` has one worker, for its block.")
    lab.reader.catch_up()
    return lab


def _chosen(lab: CellLab, name: str | None) -> str:
    alive = lab.states.workers.alive
    if not alive:
        raise LabError("No worker is running: run a %%worker cell, or call `workers.reset()`.")
    if name is None and len(alive) == 1:
        return alive[0]
    if name not in alive:
        wanted = "Say which worker" if name is None else f"No worker named {name!r} is running"
        raise LabError(f"{wanted}: choose from {', '.join(map(shlex.quote, alive))}.")
    return name


def _let_it_catch_up(lab: CellLab, name: str) -> None:
    """Wait until the worker has acknowledged the tasks that it has started."""
    if name in lab.states.free_workers and not lab.states.broker_is_down:
        for _ in range(2):  # it learns of the start in one turn of its loop, and acts in the next
            lab.workers.ask(name, "answer")
    _wait(lab, lambda states: True)


def _wait(lab: CellLab, until: Callable[[MessageStates], bool]) -> None:
    if problem := lab.wait(until, skip=False):
        raise LabError(problem)
