"""Work out which statements of a block can run, given the values of some of its conditions."""

import ast
from collections.abc import Callable, Sequence

from ..source import syntax
from ..source.syntax import Loop

# True, False, or None where it could be either.
Decide = Callable[[ast.expr], bool | None]


def truth(test: ast.expr, decide: Decide) -> bool | None:
    """Evaluate a condition, with `decide` for its operands. Return None if it could be either."""
    match test:
        case ast.Constant():
            return bool(test.value)
        case ast.UnaryOp(ast.Not(), operand):
            value = truth(operand, decide)
            return None if value is None else not value
        case ast.BoolOp(op, operands):
            decisive = isinstance(op, ast.Or)
            values = {truth(operand, decide) for operand in operands}
            return decisive if decisive in values else None if None in values else not decisive
    return decide(test)


class Branches:
    """The statements that a block can reach, its `jumps` out, and whether it `completes`."""

    def __init__(
        self,
        block: Sequence[ast.stmt],
        decide: Decide,
        always_raises: Callable[[ast.stmt], bool] = lambda statement: False,
    ) -> None:
        self._decide = decide
        self._always_raises = always_raises
        self._block = block
        self.reached: list[ast.stmt] = []
        self.jumps: list[ast.stmt] = []
        self.completes = self._run(block)

    def _run(self, block: Sequence[ast.stmt]) -> bool:
        for statement in block:
            self.reached.append(statement)
            if not self._step(statement):
                return False
        return True

    def _step(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.If(test, body, orelse):
                value = truth(test, self._decide)
                taken = value is not False and self._run(body)
                return (value is not True and self._run(orelse)) or taken
            case ast.With() | ast.AsyncWith():
                return self._run(statement.body)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._run(statement.body)
                self._run(statement.orelse)
                return True
            case ast.Try() | ast.TryStar():
                ends = [self._run(statement.body) and self._run(statement.orelse)]
                ends += [self._run(handler.body) for handler in statement.handlers]
                return self._run(statement.finalbody) and any(ends)
            case ast.Match(cases=cases):
                ends = [self._run(case.body) for case in cases]
                return any(ends) or not _matches_anything(cases[-1])
        if self._always_raises(statement):
            return False
        if _jumps_out(statement, self._block):
            self.jumps.append(statement)
        return not isinstance(statement, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _matches_anything(case: ast.match_case) -> bool:
    return isinstance(case.pattern, ast.MatchAs) and not (case.pattern.pattern or case.guard)


def _jumps_out(statement: ast.stmt, block: Sequence[ast.stmt]) -> bool:
    """Whether it is a `return`, or a `break` or `continue` whose loop is outside the block."""
    if isinstance(statement, ast.Break | ast.Continue):
        loops = [above for above, _ in syntax.enclosing(statement) if isinstance(above, Loop)]
        return not any(syntax.contains(part, loop) for part in block for loop in loops[:1])
    return isinstance(statement, ast.Return)
