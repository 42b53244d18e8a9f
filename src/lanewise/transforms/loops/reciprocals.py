"""Divides by a value that a loop does not change with a multiplication and two fused steps, to the same bits.

With `r` the rounded reciprocal of `d` and `q` the rounded `a * r`, `q - (q * d - a) * r` rounds to `a / d` unless
something underflows (Brisebarre, Muller and Raina, 2004). The rare quotients that might are divided after all.
"""

import math
from collections.abc import Sequence

from lanewise.analysis.shapes import Shapes
from lanewise.ir import F32, F64, Block, Function, Op, Value, const
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

_DIVISORS = (2.0**-20, 2.0**20)
_SMALLEST_QUOTIENT = {F32: 2.0**-80, F64: 2.0**-940}
_OTHER_WORK = 10
"""Vector operations for each division. With more, the divider is not what a loop waits for."""


def multiply_by_reciprocals(shapes: Shapes, everywhere: bool = False) -> Function:
    divisions: dict[Op, list[Op]] = {}
    for loop in shapes.function.body.walk():
        if loop.code == "loop" and not any(op.code == "loop" for op in loop.blocks[0].walk()):
            ops = list(loop.blocks[0].walk())
            inside = {*loop.blocks[0].params, *(result for op in ops for result in op.results)}
            fixed = [op for op in ops if op.code == "div" and op.args[1] not in inside and shapes[op.args[0]] is None]
            work = sum(op.is_pure and shapes[op.result] is None for op in ops)
            if fixed and (everywhere or work <= _OTHER_WORK * len(fixed)):
                divisions[loop] = fixed
    return remove_dead_code(_Multiplier(shapes.function, divisions).run()) if divisions else shapes.function


class _Multiplier(FoldingRewriter):
    def __init__(self, function: Function, divisions: dict[Op, list[Op]]) -> None:
        super().__init__(function)
        self.divisions = divisions
        self.prepared: dict[Op, tuple[Value, Value]] = {}
        """The reciprocal and zero; or NaN twice, for a divisor that is out of range or negative."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        pure = self.builder.pure
        for division in self.divisions.get(op, ()):
            divisor = self.new(division.args[1])
            low, high, zero, one, nan = (const(divisor.type, number) for number in (*_DIVISORS, 0, 1, math.nan))
            is_usual = pure("and", pure("le", low, divisor), pure("le", divisor, high))
            self.prepared[division] = (
                pure("select", is_usual, pure("div", one, divisor), nan),
                pure("select", is_usual, zero, nan),
            )
        if op not in self.prepared:
            return self.copy(op)
        (dividend, divisor), (reciprocal, naught) = self.news(op.args), self.prepared[op]
        estimate = pure("mul", dividend, reciprocal)
        excess = pure("fma", estimate, divisor, pure("neg", dividend))
        quotient = pure("fma", pure("neg", excess), reciprocal, estimate)
        is_large = pure("le", const(quotient.type, _SMALLEST_QUOTIENT[quotient.type]), pure("abs", quotient))
        is_doubtful = pure("not", pure("or", is_large, pure("eq", dividend, naught)))
        with self.builder.inside(Block()) as rare:
            rare.yields = [pure("div", dividend, divisor)]
        return self.builder.branch(is_doubtful, rare, Block(yields=[quotient]))
