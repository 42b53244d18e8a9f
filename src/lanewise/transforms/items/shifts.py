"""In `(i + shift) % n`, reduces a shift of unknown size first, once for all lanes. They then divide nothing wide."""

from collections.abc import Sequence

from lanewise.analysis.intervals import is_narrow
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Function, Op, Value, const
from lanewise.ir.algebra import split_constant
from lanewise.transforms.rewriter import mark_seldom
from lanewise.transforms.scalar.simplify import Simplifier

_FAR = 1 << 61
"""With a shorter shift, the sum cannot wrap."""


def reduce_shifts(shapes: Shapes, assumptions: Assumptions) -> Function:
    function = shapes.function
    remainders = (op for op in function.body.walk() if op.code == "mod" and op.result.type is I64)
    found = {op: terms for op in remainders if shapes[op.args[1]] == 0 and (terms := _terms(op.args[0], shapes))}
    if not found:
        return function
    here = Ranges(function, assumptions).here
    shifts = {
        op: shift
        for op, (place, shift) in found.items()
        if is_narrow(here(place)) and is_narrow(here(op.args[1])) and not is_narrow(here(shift))
    }
    return _Reducer(function, shifts).run() if shifts else function


def _terms(value: Value, shapes: Shapes) -> list[Value]:
    """A place and a uniform shift, of which it is the sum or difference, but for a small constant."""
    total, constant = split_constant(value)
    terms = total.op.args if total.op and total.op.code in ("add", "sub") and abs(constant) < 1 << 32 else []
    is_shifted = [shapes[term] == 0 for term in terms].count(True) == 1
    return sorted(terms, key=lambda term: shapes[term] == 0) if is_shifted else []


class _Reducer(Simplifier):
    def __init__(self, function: Function, shifts: dict[Op, Value]) -> None:
        super().__init__(function)
        self.shifts = shifts

    def rewrite(self, op: Op) -> Sequence[Value]:
        total, constant = split_constant(op.args[0]) if op in self.shifts else (None, 0)
        if total is None or total.op is None:
            return super().rewrite(op)
        builder, pure, shift, length = self.builder, self.builder.pure, self.shifts[op], self.new(op.args[1])
        is_near = pure("within", pure("add", self.new(shift), const(I64, _FAR)), const(I64, 2 * _FAR))
        with builder.inside(Block()) as near:
            terms = (pure("mod", self.new(term), length) if term is shift else self.new(term) for term in total.op.args)
            near.yields = [pure("mod", pure("add", pure(total.op.code, *terms), const(I64, constant)), length)]
        with builder.inside(Block()) as far:
            far.yields = [*self.copy(op)]
        mark_seldom(far)
        return builder.branch(is_near, near, far)
