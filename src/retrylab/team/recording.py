"""Run a notebook on a real worker, and make its outputs fit to store."""

import asyncio
import configparser
import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import nbformat
from jupyter_client.connect import port_names
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from traitlets.config import Config

from retrylab.errors import LabError
from retrylab.learner.chapter import QUESTION, uses
from retrylab.learner.fingerprint import DEFAULTS, RUN_IN_CELL_METADATA, RUN_IN_METADATA
from retrylab.notebook.live import LIVE_ONLY
from retrylab.notebook.widgets import WIDGET_VIEW
from retrylab.servers.process import free_ports
from retrylab.team.cells import answering_cells, named

CELL_SECONDS = 120
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}

_masks = configparser.ConfigParser(interpolation=None)
_masks.read(Path(__file__).with_name("masks.cfg"))  # nbval reads the same file
MASKS = [(_masks[name]["regex"], _masks[name]["replace"]) for name in _masks.sections()]
TASK_ID = _masks["task id"]["regex"]


def run(stored: Any, folder: Path, afterwards: Sequence[str] = ()) -> tuple[Any, list[Any]]:
    """Return the notebook with fresh outputs, and the outputs of the cells run `afterwards`."""
    notebook = copy.deepcopy(stored)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    notebook.cells += map(nbformat.v4.new_code_cell, afterwards)
    started: list[Any] = []
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        config=Config(KernelManager=reserved_ports()),
        resources={"metadata": {"path": folder}},
        timeout=CELL_SECONDS,
        record_timing=False,
        coalesce_streams=True,
        on_cell_execute=lambda cell, cell_index: started.append(cell),
    )
    try:
        with asyncio.Runner(loop_factory=_LoopWithoutSignals) as runner:
            runner.run(_execute(client))
    except CellExecutionError as error:
        if error.ename == LabError.__name__:
            raise LabError(f"{named(started[-1])} fails: {error.evalue}") from error
        raise LabError(
            f"{named(started[-1])} raises {error.ename}: {error.evalue.rstrip('.')}. "
            "If it is meant to, give it the tag raises-exception."
        ) from error
    except CellTimeoutError as error:
        raise LabError(f"{named(started[-1])} does not end within {CELL_SECONDS} s.") from error
    except DeadKernelError as error:
        raise LabError(f"{named(started[-1])} ends the notebook's kernel.") from error
    extra = [cell.outputs for cell in notebook.cells[len(stored.cells) :]]
    del notebook.cells[len(stored.cells) :]
    _tidy(notebook)
    return notebook, extra


class _LoopWithoutSignals(asyncio.SelectorEventLoop):
    """Leaves Ctrl-C to the runner. nbclient would end the kernel, and go on as if it had died."""

    def add_signal_handler(self, sig: int, callback: object, *args: object) -> None:
        pass


async def _execute(client: NotebookClient) -> None:
    try:
        # A cell's own text is in its outputs.
        await client.async_execute(stdout=DEVNULL, stderr=DEVNULL)
    finally:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # which nbclient has turned into DeadKernelError


def reserved_ports() -> dict[str, Any]:
    """Reserve a kernel's ports, since another program could take those that Jupyter picks."""
    ports = free_ports(len(port_names))
    return {"cache_ports": False, **dict(zip(port_names, ports, strict=True))}


def _tidy(notebook: Any) -> None:
    kept = {key: value for key, value in notebook.metadata.items() if key not in RUN_IN_METADATA}
    notebook.update(metadata=nbformat.from_dict(kept | METADATA), nbformat_minor=5)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        for key, value in list(cell.metadata.items()):
            if key in RUN_IN_CELL_METADATA or (key, value) in DEFAULTS:
                del cell.metadata[key]
        if cell.source.startswith("<details>"):
            cell.metadata.editable = False  # or a double click would show what is folded
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("metadata") != LIVE_ONLY]
        for output in cell.get("outputs", []):
            # A stored widget would look live, with no kernel behind it. Its HTML fallback stays.
            output.get("data", {}).pop(WIDGET_VIEW, None)
            if output.output_type == "error":  # Celery's frames vary, and name our folders
                output.traceback = [f"{output.ename}: {output.evalue}"]
    for index in uses(notebook.cells, QUESTION).values():
        for cell in answering_cells(notebook.cells, index):
            if cell.outputs and "hide-output" not in cell.metadata.get("tags", []):
                cell.metadata.setdefault("tags", []).append("hide-output")


def differing(one: Any, other: Any) -> list[int]:
    """List the cells whose outputs differ in more than measured times and task ids."""
    pairs = zip(_outputs(one), _outputs(other), strict=True)
    return [index for index, (first, second) in enumerate(pairs) if masked(first) != masked(second)]


def keep_unchanged(stored: Any, fresh: Any) -> None:
    """Give `fresh` the earlier recording of each cell that does not differ, for a quiet diff."""
    pairs = zip(_outputs(stored), _outputs(fresh), strict=True)
    ids = [set(re.findall(TASK_ID, before + after)) for before, after in pairs]
    same = {*range(len(ids))} - {*differing(stored, fresh)}
    # Cells that show one task must all come from one run.
    while True:
        renewed = set().union(*(found for index, found in enumerate(ids) if index not in same))
        if not (affected := {index for index in same if ids[index] & renewed}):
            break
        same -= affected
    for index in same:
        if outputs := stored.cells[index].get("outputs"):
            fresh.cells[index].outputs = outputs


def masked(text: str) -> str:
    for pattern, mask in MASKS:
        text = re.sub(pattern, mask, text)
    return text


def _outputs(notebook: Any) -> list[str]:
    return [json.dumps(cell.get("outputs", []), sort_keys=True) for cell in notebook.cells]
