"""Interval arithmetic on integers and bools, whose ends are formulas over the launch's slots."""

from collections.abc import Sequence

from lanewise.ir import Op, Type
from lanewise.ir.algebra import operands
from lanewise.ir.bounds import Bound, is_moderate, least, most

from .speculation import Assumptions

Interval = tuple[Bound, Bound]
"""Both ends are included. Each is an `int`, or moderate."""
_NARROW = 1 << 48


def whole(type: Type) -> Interval:
    return type.min, type.max


def is_narrow(interval: Interval) -> bool:
    """Whether both ends are far from those of 64 bits."""
    return -_NARROW <= least(interval[0]) and most(interval[1]) <= _NARROW


def _static(interval: Interval) -> tuple[int, int]:
    return least(interval[0]), most(interval[1])


class Arithmetic:
    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions

    def hull(self, a: Interval, b: Interval) -> Interval:
        return self.assumptions.minimum(a[0], b[0]), self.assumptions.maximum(a[1], b[1])

    def meet(self, a: Interval, b: Interval) -> Interval:
        return self.assumptions.maximum(a[0], b[0]), self.assumptions.minimum(a[1], b[1])

    def contains(self, outer: Interval, inner: Interval) -> bool:
        return self.assumptions.suppose(inner[0] - outer[0], outer[1] - inner[1])

    def fit(self, interval: Interval | None, type: Type) -> Interval | None:
        """The interval, if none of it wraps in `type`."""
        if interval is None:
            return None
        low, high = interval
        interval = low if is_moderate(low) else least(low), high if is_moderate(high) else most(high)
        return interval if self.contains(whole(type), interval) else None

    def unwrapped(self, op: Op, args: Sequence[Interval]) -> Interval | None:
        """What an integer operation would give with unlimited bits, or None if nothing is known."""
        x, y = args[0], args[-1]
        match op.code:
            case "add":
                return x[0] + y[0], x[1] + y[1]
            case "sub":
                return x[0] - y[1], x[1] - y[0]
            case "neg":
                return -x[1], -x[0]
            case "not" if op.result.type.is_signed:
                return -x[1] - 1, -x[0] - 1
            case "mul":
                return self.multiply(x, y)
            case "min":
                return self.assumptions.minimum(x[0], y[0]), self.assumptions.minimum(x[1], y[1])
            case "max" if operands(op.args[1], "neg") == op.args[:1] and least(x[0]) > op.result.type.min:  # `abs`
                return 0, self.assumptions.maximum(x[1], y[1])
            case "max":
                return self.assumptions.maximum(x[0], y[0]), self.assumptions.maximum(x[1], y[1])
            case "item_id":
                return 0, y[1] - 1
            case "cast" | "likely":
                return x
            case "floordiv" if self.assumptions.suppose(y[0] - 1):
                return self._divide(x, y)
            case "mod" if self.assumptions.suppose(y[0] - 1):
                return self.meet((0, y[1] - 1), (0, x[1])) if least(x[0]) >= 0 else (0, y[1] - 1)
            case "shl" | "shr" if 0 <= least(y[0]) and most(y[1]) < op.result.type.bits:
                powers = 1 << max(least(y[0]), 0), 1 << max(most(y[1]), 0)
                return self.multiply(x, powers) if op.code == "shl" else self._divide(x, powers)
            case "and":
                tops = [high for low, high in args if least(low) >= 0]
                return (0, self.assumptions.minimum(tops[0], tops[-1])) if tops else None
            case "or" | "xor" if least(x[0]) >= 0 and least(y[0]) >= 0:
                return 0, (1 << max(most(x[1]), most(y[1])).bit_length()) - 1
            case "mul_high" if least(x[0]) >= 0 and least(y[0]) >= 0:
                return 0, most(x[1]) * most(y[1]) >> op.result.type.bits
            case "clz" | "popcount":
                return 0, op.result.type.bits
        return None

    def multiply(self, x: Interval, y: Interval) -> Interval:
        assumptions = self.assumptions
        for factor, other in ((x, y), (y, x)):
            if isinstance(factor[0], int) and factor[0] == factor[1]:
                low, high = other[0] * factor[0], other[1] * factor[0]
                return (low, high) if factor[0] >= 0 else (high, low)
        if not any(isinstance(end, int) and abs(end) >= 1 << 30 for end in (*x, *y)):
            if assumptions.suppose(x[0], y[0]):
                ends = [assumptions.product(a, b) for a, b in zip(x, y, strict=True)]
                if ends[0] is not None and ends[1] is not None:
                    return ends[0], ends[1]
            else:
                corners = [corner for a in x for b in y if (corner := assumptions.product(a, b)) is not None]
                if len(corners) == 4:
                    a, b, c, d = ((corner, corner) for corner in corners)
                    return self.hull(self.hull(a, b), self.hull(c, d))
        products = [a * b for a in _static(x) for b in _static(y)]
        return min(products), max(products)

    def _divide(self, x: Interval, y: Interval) -> Interval:
        """For a divisor that is known to be positive."""
        assumptions = self.assumptions
        if y[0] == y[1] or assumptions.suppose(x[0]):
            low, high = assumptions.quotient(x[0], y[1]), assumptions.quotient(x[1], y[0])
            if low is not None and high is not None:
                return low, high
        return min(least(x[0]), 0), max(most(x[1]), 0)
