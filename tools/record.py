"""Run notebooks on a real worker and store their outputs: `make record`, or name some."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from retrylab.notebook.live import LIVE_ONLY
from retrylab.notebook.widgets import WIDGET_VIEW

LESSONS = Path(__file__).parent.parent / "notebooks"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def record(path: Path) -> Path:
    notebook = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook,
        kernel_name="python3",
        resources=resources,
        record_timing=False,
        coalesce_streams=True,
    ).execute()
    # Stored widgets would look live, with no kernel behind them. Their HTML twins stay.
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("metadata") != LIVE_ONLY]
            for output in cell.outputs:
                output.get("data", {}).pop(WIDGET_VIEW, None)
                if output.output_type == "error":  # Celery's frames vary, and name our folders
                    output.traceback = [f"{output.ename}: {output.evalue}"]
    nbformat.write(notebook, path)
    return path


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]] or sorted(LESSONS.glob("*.ipynb"))
    with ProcessPoolExecutor(2) as pool:
        for recorded in pool.map(record, paths):
            print("recorded", recorded.name)
