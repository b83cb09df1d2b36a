"""A real Jupyter kernel, driven as a learner's notebook drives it."""

import contextlib
import os
from itertools import groupby

import nbformat
from jupyter_client import KernelManager

from retrylab.team.cells import output_text
from retrylab.team.recording import reserved_ports


def joined_streams(outputs):
    """Join neighbouring pieces of one stream, which the kernel splits by the clock."""
    for stream, pieces in groupby(outputs, lambda output: output.get("name")):
        if stream:
            text = "".join(piece.text for piece in pieces)
            yield nbformat.v4.new_output("stream", name=stream, text=text)
        else:
            yield from pieces


class Kernel:
    def __init__(self, folder, **environment):
        self.manager = KernelManager(kernel_name="python3", **reserved_ports())
        self.manager.start_kernel(cwd=str(folder), env=os.environ | environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=60)

    def outputs(self, source, on_output=lambda output: None):
        found = []

        def collect(message):
            if message["msg_type"] in ("stream", "error", "display_data", "execute_result"):
                found.append(nbformat.v4.output_from_msg(message))
                on_output(found[-1])

        self.client.execute_interactive(
            source, output_hook=collect, timeout=120, stop_on_error=False
        )
        # A live note starts empty, and its text comes in an update.
        return list(joined_streams(output for output in found if output.get("data") != {}))

    def run(self, source):
        """The text that a cell shows. The cell must not raise."""
        outputs = self.outputs(source)
        errors = [output.traceback for output in outputs if output.output_type == "error"]
        assert not errors, "\n".join(errors[0])
        return output_text(outputs).strip()

    def error(self, source):
        """The traceback that a cell shows. The cell must raise."""
        [error] = [output for output in self.outputs(source) if output.output_type == "error"]
        return "\n".join(error.traceback)

    def close(self):
        self.client.stop_channels()
        with contextlib.suppress(RuntimeError):  # the test has killed it
            self.manager.shutdown_kernel(now=True)
