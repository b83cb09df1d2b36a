"""Kill Redis, the worker and the kernel in mid-cell. Is the learner told, and is anything lost?"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import psutil
from _docker import docker, leftovers
from _jupyter import CellFailed, Command, Kernel, running, wait_for

RETRYLAB = Path(sys.executable).with_name("retrylab")
SLOW_TASK = """%%worker
import pathlib, time

@app.task
def slow():
    pathlib.Path("running").touch()
    time.sleep(60)
"""
SOLVE = "from retrylab.learner.progress import record_solved; record_solved('faults/survive')"


class Course:
    """One `retrylab start`, with a notebook open and an exercise solved."""

    def __init__(self, start: Command, folder: Path, containers: bool) -> None:
        self.start, self.folder = start, folder
        self.project = start.printed(r"Compose project (retrylab-\w+)")[1] if containers else None
        self.jupyter = start.jupyter()
        self.revivals = 0
        self.notebook = self._open_notebook()
        self.notebook.run(SOLVE)
        self.files = self._read_files()
        self.processes_at_rest = self._count_processes()

    def break_in_mid_cell(self, victim: str) -> tuple[str, float]:
        """Return what the learner was told, and after how many seconds."""
        self.notebook.run(SLOW_TASK)
        kernel = psutil.Process(int(self.notebook.run("import os; os.getpid()")))
        self.notebook.send("from retrylab import timeline; timeline(slow.delay())")
        wait_for((self.folder / "running").exists)
        (self.folder / "running").unlink()

        if victim == "kernel":
            kernel.kill()
        elif self.project:
            docker("kill", f"{self.project}-{victim}-1")
        else:
            name = {"redis": "redis-server", "worker": "retrylab.cells.runner"}[victim]
            [process] = set(self._processes_named(name)) & set(kernel.children())
            process.kill()
        killed = time.monotonic()
        try:
            told = self.notebook.output()
        except CellFailed as error:
            told = str(error)
        seconds = time.monotonic() - killed

        remedy = "The kernel died" if victim == "kernel" else "again"
        messages = [line.strip() for line in told.splitlines() if remedy in line]
        assert messages, f"No remedy in:\n{told}"
        return messages[-1], seconds

    def recover(self, victim: str) -> None:
        if victim == "kernel":
            wait_for(lambda: self._processes_named("ipykernel_launcher"))  # JupyterLab restarts it
            self._open_notebook()
            # It gives up on a kernel that dies five times in quick succession, so take a new one.
            for session in self.jupyter.call("GET", "sessions"):
                self.jupyter.call("DELETE", f"sessions/{session['id']}")
            self.notebook = self._open_notebook()
        elif self.project:
            self.revivals += 1
            wait_for(lambda: self.start.log.read_text().count("running again") >= self.revivals)
        assert self.notebook.first_result() == "5"
        assert self._read_files() == self.files, "The learner's files or progress changed"
        wait_for(lambda: self._count_processes() <= self.processes_at_rest)

    def stop(self) -> None:
        self.start.press_ctrl_c()
        wait_for(lambda: self._count_processes() == 0)
        assert not (self.project and leftovers(self.project)), "Containers were left behind"

    def _open_notebook(self) -> Kernel:
        notebook = self.jupyter.open_notebook()
        assert notebook.first_result() == "5"
        return notebook

    def _processes_named(self, name: str) -> list[psutil.Process]:
        ours = psutil.Process(self.start.process.pid).children(recursive=True)
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if process in ours and name in " ".join(process.info["cmdline"] or [])
        ]

    def _read_files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def _count_processes(self) -> int:
        """Ours on this machine, orphans too, and the Python ones in the worker's container."""
        count = sum(
            (process.info["environ"] or {}).get("RETRYLAB_FAULTS") == str(self.folder)
            and "docker" not in process.info["name"]
            for process in psutil.process_iter(["environ", "name"])
        )
        if self.project and self.start.process.poll() is None:
            count += docker("top", f"{self.project}-worker-1").count("python")
        return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10)
    times = parser.parse_args().times

    for lab, flags in [("Local", []), ("Containers", ["--docker"])]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary).resolve()
            command = [str(RETRYLAB), "start", str(folder), "--no-browser", *flags]
            with running(command, folder, {"RETRYLAB_FAULTS": str(folder)}) as start:
                course = Course(start, folder, containers=bool(flags))
                for victim in ("redis", "worker", "kernel"):
                    reports = []
                    for _ in range(times):
                        reports.append(course.break_in_mid_cell(victim))
                        course.recover(victim)
                    slowest = max(seconds for _, seconds in reports)
                    print(f"{lab}, {victim} killed {times} times: told within {slowest:.1f} s")
                    for message in sorted({message for message, _ in reports}):
                        print(f"    {message}")
                course.stop()
        print(f"{lab}: every rerun worked, files and progress are whole, nothing is left running.")


if __name__ == "__main__":
    main()
