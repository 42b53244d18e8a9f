"""Gives a slice such as `a[i : i + n]` the length `n`, in a launch where it never meets the array's end."""

import itertools
from collections.abc import Sequence

from lanewise.analysis.lengths import behind_lengths
from lanewise.analysis.polynomials import span
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Function, Op, Value
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.transforms.scalar.simplify import Simplifier

from .scratch import sampled_lengths


def settle_windows(function: Function, assumptions: Assumptions) -> Function:
    """Other slices keep their clamps, which are what bounds their lengths."""
    clamps = {op for op in behind_lengths(function) if op.code in ("min", "max") and op.result.type is I64}
    if not clamps:
        return function
    facts, wishes = dict(assumptions.facts), dict(assumptions.wishes)
    same = Ranges(function, assumptions, hoped=clamps).same
    settled = _Unclamper(function, {op: same[op] for op in clamps & same.keys()}).run()
    if (
        _is_ragged(function)
        and not _is_ragged(settled)
        and _longest(settled, assumptions) <= _longest(function, assumptions)
    ):
        return settled
    assumptions.facts, assumptions.wishes = facts, wishes
    return function


def _is_ragged(function: Function) -> bool:
    return any(op.code == "global_id" for op in behind_lengths(function))


def _longest(function: Function, assumptions: Assumptions) -> float:
    shapes = (op.shape for op in function.body.walk() if op.code in ARRAY_LOOPS)
    return max(map(sampled_lengths(function, assumptions).most, itertools.chain(*shapes)), default=0)


class _Unclamper(Simplifier):
    def __init__(self, function: Function, same: dict[Op, Value]) -> None:
        super().__init__(function)
        self.same = same

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.same:
            return [self.new(self.same[op])]
        if op.code == "sub" and op.result.type is I64 and (length := span(*self.news(op.args[::-1]))):
            return [length.spelled(self.builder, lambda value: value)]
        return super().rewrite(op)
