"""Raises a divisor that may be zero, but no less, to 1. The ranges can then narrow its division.

Such divisors are the lengths of ragged arrays, which take a flat index apart only where they are not empty.
"""

from collections.abc import Sequence

from lanewise.analysis.ranges import Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, Value, const
from lanewise.ir.bounds import least

from .simplify import Simplifier


def raise_divisors(function: Function, assumptions: Assumptions) -> Function:
    divisions = (op for op in function.body.walk() if op.code in ("floordiv", "mod"))
    clamped = [op for op in divisions if (source := op.args[1].op) and source.code in ("min", "max", "mul")]
    operands = Ranges(function, assumptions).operands if clamped else {}
    raised = {op for op in clamped if op in operands and least(operands[op][1][0]) == 0}
    return _Raiser(function, raised).run() if raised else function


class _Raiser(Simplifier):
    def __init__(self, function: Function, divisions: set[Op]) -> None:
        super().__init__(function)
        self.divisions = divisions

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.divisions:
            return super().rewrite(op)
        x, y = self.news(op.args)
        return [self.builder.pure(op.code, x, self.builder.pure("max", y, const(y.type, 1)))]
