"""Run an exercise's situations, and grade the runs."""

from collections.abc import Callable

from retrylab.errors import CellError, LabError
from retrylab.grading.exercise import Exercise
from retrylab.grading.experiments import run_experiments
from retrylab.grading.grade import Case, Result, Verdict, grade


def check(exercise: Exercise, code: str, on_done: Callable[[], None] = lambda: None) -> Verdict:
    """Grade a cell. `on_done` is called as each situation ends."""
    experiments = [situation.experiment(code) for situation in exercise.situations]
    try:
        return grade(exercise, run_experiments(experiments, on_done=on_done))
    except CellError:
        raise
    except LabError as error:
        return Verdict([Case("The lab", Result.UNCHECKED, str(error))])
