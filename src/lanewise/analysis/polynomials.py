"""An integer as a sum of products, modulo 2**64, so that what two integers share cancels in their difference."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir import I64, Builder, Const, Value, const

Polynomial = Counter[tuple[Value, ...]]
"""The factor of each product of values."""
_DEEPEST = 4


class Span(NamedTuple):
    """A constant, and multiples of one or two values."""

    factors: dict[Value, int]
    constant: int

    def spelled(self, builder: Builder, new: Callable[[Value], Value]) -> Value:
        total: Value = const(I64, self.constant)
        for value, factor in self.factors.items():
            total = builder.pure("add", total, builder.pure("mul", new(value), const(I64, factor)))
        return total


def span(first: Value, stop: Value) -> Span | None:
    """`stop - first` as a short sum, if some part of `first` has no share in it."""
    start, difference = polynomial(first), polynomial(stop)
    difference.subtract(start)
    constant, terms = difference.pop((), 0), {values: factor for values, factor in difference.items() if factor}
    is_short = len(terms) <= 2 and all(len(values) == 1 and abs(factor) <= 64 for values, factor in terms.items())
    if not is_short or abs(constant) >= 1 << 32 or start.keys() <= {(), *terms}:
        return None
    return Span({values[0]: factor for values, factor in terms.items()}, constant)


def polynomial(value: Value, depth: int = _DEEPEST) -> Polynomial:
    op = value.op
    if isinstance(value, Const):
        return Counter({(): value.value})
    if op is None or not depth or op.code not in ("add", "sub", "mul"):
        return Counter({(value,): 1})
    left, right = (polynomial(arg, depth - 1) for arg in op.args)
    if op.code != "mul":
        (left.update if op.code == "add" else left.subtract)(right)
        return left
    product: Polynomial = Counter()
    for first, a in left.items():
        for second, b in right.items():
            product[tuple(sorted((*first, *second), key=id))] += a * b
    return product
