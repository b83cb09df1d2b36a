"""Save a trace as JSON, and load it again."""

import json
import math
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from retrylab.errors import LabError
from retrylab.trace import events as ev
from retrylab.trace.trace import Stored, Trace

FORMAT = 1


def save(trace: Trace, path: str | PathLike[str]) -> None:
    """Write a trace to one JSON file, with each event on a line of its own."""
    header = {
        "format": FORMAT,
        "backend": {task_id: asdict(stored) for task_id, stored in trace.backend.items()},
        "problem": trace.problem,
        "awaited_delay": None if math.isinf(trace.awaited_delay) else trace.awaited_delay,
    }
    events = ",\n".join(event.to_json(worker=event.worker) for event in trace.recorded)
    Path(path).write_text(f'{{"trace": {json.dumps(header)}, "events": [\n{events}\n]}}\n', "utf-8")


def load(path: str | PathLike[str]) -> Trace:
    """Read a trace that `save` wrote."""
    try:
        data = json.loads(Path(path).read_bytes())
        header = data["trace"]
        if header["format"] != FORMAT:
            raise LabError(f"{path} has trace format {header['format']}, and not {FORMAT}.")
        return Trace(
            [ev.from_fields(kind, fields) for kind, fields in data["events"]],
            {task_id: Stored(**fields) for task_id, fields in header["backend"].items()},
            header["problem"],
            math.inf if header["awaited_delay"] is None else header["awaited_delay"],
        )
    except (ValueError, LookupError, TypeError, AttributeError, ImportError) as error:
        raise LabError(f"{path} is not a saved trace: {error!r}") from error
