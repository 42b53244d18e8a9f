"""Cheaper divisions and sums, for kernels that allow other roundings. Fusing is left to the back ends' compilers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.ir import F32, Function, Op, Value, const
from lanewise.ir.algebra import number, operands

from .simplify import Simplifier

_DEEPEST = 6


def relax(function: Function, has_rsqrt: bool) -> Function:
    return _Relaxer(function, has_rsqrt).run() if function.signature.fast_math else function


class _Term(NamedTuple):
    """`scale` times the `factors`, but zero where one of `unless` holds, as a derivative's products are."""

    scale: float
    factors: Counter[Value]
    unless: frozenset[Value]


def _term(value: Value, depth: int = _DEEPEST) -> _Term:
    if isinstance(constant := number(value), float):
        return _Term(constant, Counter(), frozenset())
    match (value.op.code, value.op.args) if value.op and depth else None:
        case "neg", [x]:
            term = _term(x, depth - 1)
            return term._replace(scale=-term.scale)
        case "mul", [x, y]:
            a, b = _term(x, depth - 1), _term(y, depth - 1)
            # A zero does not outlast a factor that may be infinite.
            if not ((a.unless and b.factors) or (b.unless and a.factors)):
                return _Term(a.scale * b.scale, a.factors + b.factors, a.unless | b.unless)
        case "select", [condition, zero, x] if number(zero) == 0:
            term = _term(x, depth - 1)
            return term._replace(unless=term.unless | {condition})
    return _Term(1.0, Counter([value]), frozenset())


def _guarded_product(value: Value) -> list[Value] | None:
    """The condition, the zero and the factors of `0 if condition else first * second`."""
    choice = operands(value, "select")
    factors = operands(choice[2], "mul") if choice and number(choice[1]) == 0 else []
    return [*choice[:2], *factors] if factors else None


def _is_moderate(factor: float) -> bool:
    return 1e-6 < abs(factor) < 1e6


class _Relaxer(Simplifier):
    def __init__(self, function: Function, has_rsqrt: bool) -> None:
        super().__init__(function)
        self.has_rsqrt = has_rsqrt

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in ("add", "sub") and op.result.type.is_float:
            x, y = self.news(op.args)
            if number(y) == 0:  # It only turns -0.0 into 0.0.
                return [x]
            # The math library splits its constants on purpose.
            if not op.site.routine and (collected := self._collected(x, y, 1 if op.code == "add" else -1)):
                return [collected]
            if guarded := _guarded_product(y):  # It can then fuse with the sum.
                total = self.builder.pure(op.code, x, self.builder.pure("mul", *guarded[2:]))
                return [self.builder.pure("select", guarded[0], x, total)]
        if op.code == "div":
            x, y = self.news(op.args)
            if (root := operands(y, "sqrt")) and self.has_rsqrt and y.type is F32:
                return [self.builder.pure("mul", x, self.builder.pure("rsqrt", *root))]
            if (divisor := number(y)) and math.isfinite(divisor) and 1e-30 < abs(divisor) < 1e30:
                return [self.builder.pure("mul", x, const(y.type, 1 / divisor))]
        return super().rewrite(op)

    def _collected(self, x: Value, y: Value, sign: int) -> Value | None:
        """Like terms as one. Those of opposite signs stay apart, since their infinities would meet as NaN."""
        a, b = _term(x), _term(y)
        if a[1:] != b[1:] or not (_is_moderate(a.scale) and _is_moderate(b.scale)) or sign * a.scale * b.scale < 0:
            return None
        return self._scaled(x, 1 + sign * b.scale / a.scale)

    def _scaled(self, value: Value, factor: float) -> Value:
        """A derivative's product scales its first factor, which the parts of a vector share."""
        pure = self.builder.pure
        if (parts := operands(value, "mul")) and (earlier := number(parts[1])) and _is_moderate(earlier):
            return pure("mul", parts[0], const(value.type, factor * earlier))
        if (guarded := _guarded_product(value)) is None:
            return pure("mul", value, const(value.type, factor))
        condition, zero, first, second = guarded
        return pure("select", condition, zero, pure("mul", self._scaled(first, factor), second))
