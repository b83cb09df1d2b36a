"""Running a cell a second time tells the same story."""

import contextlib

import pytest
from kernels import Kernel
from lessons import ALL_NOTEBOOKS, copy_of_lessons
from nbval.plugin import coalesce_streams

from retrylab.learner.chapter import EXERCISE, EXPLORER
from retrylab.team.cells import output_text
from retrylab.team.recording import masked


def story(outputs):
    return masked(output_text(coalesce_streams(outputs)))


@pytest.mark.parametrize("notebook", ALL_NOTEBOOKS, ids=lambda notebook: notebook.slug)
def test_each_second_run_shows_the_stored_output(notebook, tmp_path):
    with contextlib.closing(Kernel(copy_of_lessons(tmp_path / "my lessons"))) as kernel:
        for cell in notebook.code_cells:
            if EXPLORER.fullmatch(cell.source) or EXERCISE.match(cell.source):
                continue  # each run has a lab of its own
            kernel.outputs(cell.source)
            again = story(kernel.outputs(cell.source))
            if cell.source.startswith("%load_ext"):
                assert "already loaded" in again
            else:
                assert again == story(cell.outputs), cell.source
