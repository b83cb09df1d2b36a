"""Load a request's cells in a worker's process."""

import os
import sys
from typing import Any

from retrylab.cells.cell import Cell, provided_app
from retrylab.cells.patches import install_cell_patches
from retrylab.record.recorder import Recorder, recording
from retrylab.servers.namespace import Namespace
from retrylab.servers.sink import StreamSink
from retrylab.trace import events as ev
from retrylab.worker.start_request import StartRequest


def load_cells(namespace: Namespace, request: StartRequest) -> Any:
    install_cell_patches()
    sys.path.insert(0, os.getcwd())
    app = provided_app()
    for scope, source in request.sources.items():
        with recording(Recorder(StreamSink(namespace), scope, ev.WORKER)):
            cell = Cell(source, app).load_for_worker()
    return cell.app
