"""Hunt for holes in graders: change each shown solution in small ways, and list what still passes.

`python tools/mutate.py [EXERCISE ...]`. Read each change that it prints. One that breaks a stated
promise is a hole: mend the grader, and keep the change as a wrong repair.
"""

import ast
import copy
import difflib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "notebooks")]

from lessons import every, solution_of  # noqa: E402

from retrylab import course  # noqa: E402
from retrylab.errors import CellError  # noqa: E402
from retrylab.grading.check import check  # noqa: E402
from retrylab.grading.exercise import Exercise  # noqa: E402
from retrylab.grading.grade import Result  # noqa: E402
from retrylab.learner.chapter import EXERCISE  # noqa: E402

DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def changes(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Other values for this node's fields."""
    for field in ("body", "orelse", "finalbody"):
        block = getattr(node, field, None)
        for i, statement in enumerate(block if isinstance(block, list) else ()):
            if not isinstance(statement, DEFINITIONS):
                yield field, [*block[:i], *block[i + 1 :]] or [ast.Pass()]
                if i and not isinstance(block[i - 1], DEFINITIONS):
                    yield field, [*block[: i - 1], statement, block[i - 1], *block[i + 1 :]]
    if isinstance(node, ast.ExceptHandler):
        yield "type", ast.Name("Exception")
    if isinstance(node, ast.keyword) and node.arg in ("countdown", "ex", "expires"):
        yield from (("value", ast.Constant(seconds)) for seconds in (1, 600))


def mutants(source: str) -> set[str]:
    tree = ast.parse(source)
    found = set()
    for index, node in enumerate(ast.walk(tree)):
        for field, value in changes(node):
            changed = copy.deepcopy(tree)
            setattr(list(ast.walk(changed))[index], field, value)
            found.add(ast.unparse(changed))
    return found - {ast.unparse(tree)}


def main() -> None:
    os.chdir(ROOT / "notebooks")
    exercises = every(EXERCISE)
    for name in sys.argv[1:] or exercises:
        solution = ast.unparse(ast.parse(solution_of(name)))
        counts: Counter[str] = Counter()
        for mutant in sorted(mutants(solution)):
            try:
                result = check(course.find(name, Exercise), mutant).result
            except CellError:
                result = Result.FAILED
            counts[result.value] += 1
            if result is not Result.FAILED:
                diff = difflib.unified_diff(solution.splitlines(), mutant.splitlines(), n=1)
                print(f"\n{name}: {result.value}", *list(diff)[3:], sep="\n", flush=True)
        print(f"\n== {name}: {counts.total()} changes, {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
