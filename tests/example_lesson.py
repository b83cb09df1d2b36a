"""Take the lesson that `retrylab new` makes, in a notebook of a running JupyterLab."""

from retrylab.learner.chapter import EXERCISE, read_notebook, uses
from retrylab.team.cells import shown_solution
from retrylab.team.new import TEMPLATE


def assert_its_exercise_is_graded(kernel):
    cells = read_notebook(TEMPLATE / "notebooks/welcome-mail.ipynb")["cells"]
    [(name, index)] = uses(cells, EXERCISE).items()
    kernel.run("%load_ext retrylab")
    assert "3 mails were sent" in kernel.run(cells[index]["source"])
    assert "Solved" in kernel.run(f"%%exercise {name}\n{shown_solution(cells, index)}")
