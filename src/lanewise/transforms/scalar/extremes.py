"""Tests for NaN once in a chain of `np.minimum` and `np.maximum`, whose other steps are then one instruction each."""

import math
from collections.abc import Sequence

from lanewise.ir import Function, Op, Value, const
from lanewise.ir.algebra import as_extreme

from .simplify import Simplifier


def defer_nan_tests(function: Function) -> Function | None:
    is_used = any(op.code == "select" and as_extreme(op.result) for op in function.body.walk())
    return _Deferrer(function).run() if is_used else None


class _Deferrer(Simplifier):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.parts: dict[Value, tuple[Value, Value]] = {}
        """Whether an extreme is NaN, and its value if not."""

    def _parts(self, old: Value) -> tuple[Value, Value]:
        new = self.new(old)
        return self.parts.get(old) or (self.builder.pure("ne", new, new), new)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "select" or (extreme := as_extreme(op.result)) is None:
            return super().rewrite(op)
        pure, (code, left, right) = self.builder.pure, extreme
        (x_is_nan, x), (y_is_nan, y) = self._parts(left), self._parts(right)
        is_nan = pure("or", x_is_nan, y_is_nan)
        plain = pure("select", pure("lt", x, y) if code == "min" else pure("lt", y, x), x, y)
        self.parts[op.result] = is_nan, plain
        return [pure("select", is_nan, const(x.type, math.nan), plain)]
