"""Cheaper divisions and sums, for kernels that allow other roundings. Fusing is left to the back ends' compilers."""

import math
from collections.abc import Sequence

from lanewise.ir import F32, Function, Op, Value, const
from lanewise.ir.algebra import number, operands

from .folding import FoldingRewriter


def relax(function: Function, has_rsqrt: bool) -> Function:
    return _Relaxer(function, has_rsqrt).run() if function.signature.fast_math else function


class _Relaxer(FoldingRewriter):
    def __init__(self, function: Function, has_rsqrt: bool) -> None:
        super().__init__(function)
        self.has_rsqrt = has_rsqrt

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "add" and op.result.type.is_float and number(op.args[1]) == 0:  # It only turns -0.0 into 0.0.
            return [self.new(op.args[0])]
        if op.code == "div":
            x, y = self.news(op.args)
            if (root := operands(y, "sqrt")) and self.has_rsqrt and y.type is F32:
                return [self.builder.pure("mul", x, self.builder.pure("rsqrt", *root))]
            if (divisor := number(y)) and math.isfinite(divisor) and 1e-30 < abs(divisor) < 1e30:
                return [self.builder.pure("mul", x, const(y.type, 1 / divisor))]
        return self.copy(op)
