"""Drops what the ranges settle: checks that cannot fail, comparisons with one answer, and clamps that never bite."""

from collections.abc import Collection, Sequence

from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I32, I64, Const, Function, Op, Value, const
from lanewise.ir.bounds import Passes

from .simplify import Simplifier


def remove_checks(
    function: Function, assumptions: Assumptions, insets: Insets | None = None, hoped: Collection[Op] = ()
) -> Function:
    ranges = Ranges(function, assumptions, insets, hoped)
    ranges.same.update((op, op.args[0]) for op in function.body.walk() if op.code == "item_id")  # They have served.
    return _Settler(function, ranges).run()


def settle_conditions(function: Function, assumptions: Assumptions) -> Function:
    """Keeps the clamps, which are what bounds the lengths of slices."""
    ranges = Ranges(function, assumptions)
    ranges.same.clear()
    return _Settler(function, ranges).run()


class _Settler(Simplifier):
    def __init__(self, function: Function, ranges: Ranges) -> None:
        super().__init__(function)
        self.ranges = ranges

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.ranges.passing:
            return []
        if op in self.ranges.same:
            return [self.new(self.ranges.same[op])]
        if op.is_pure and op.result in self.ranges.defined:
            low, high = self.ranges.defined[op.result]
            if isinstance(low, int) and low == high:
                return [const(op.result.type, low)]
        if op.code == "cast" and (op.args[0].type, op.result.type) == (I32, I64):
            return [self._widened(op.args[0])]
        results = super().rewrite(op)
        if op in self.ranges.passes:
            loop = next(each for each in reversed(self.builder.block.ops) if each.code == "loop")
            loop.attr = Passes(self.ranges.passes[op])
        return results

    def _widened(self, value: Value) -> Value:
        """Steps that cannot wrap move past the cast, so that `a[k]` and `a[k + 1]` are seen to be neighbours."""
        op = value.op
        if op in self.ranges.exact and op.code in ("add", "mul") and isinstance(op.args[1], Const):
            return self.builder.pure(op.code, self._widened(op.args[0]), const(I64, op.args[1].value))
        return self.builder.cast(self.new(value), I64)
