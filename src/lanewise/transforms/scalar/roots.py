"""Compares a square with the square of a constant, where a kernel compares its root, as in `abs(z) < 2`.

A correctly rounded root never falls as its argument rises, so some bound on the square gives the same answers.
"""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lanewise.ir import F32, Block, Const, Function, Op, Value, const
from lanewise.ir.algebra import number, operands

from .simplify import Simplifier

_SMALLEST, _LARGEST = 1e-15, 1e15


def compare_squares(function: Function) -> Function | None:
    is_used = any(_limit_place(op) is not None for op in function.body.walk())
    return _Squarer(function).run() if is_used else None


def _limit_place(op: Op) -> int | None:
    """Which argument is the constant, if the other is a root, or is one on some side of a branch."""
    for place in (0, 1) if op.code in ("lt", "le") and op.args[0].type.is_float else ():
        limit, value = number(op.args[place]), op.args[1 - place]
        if limit is not None and _SMALLEST < limit < _LARGEST and any(operands(v, "sqrt") for v in _sides(value)):
            return place
    return None


def _sides(value: Value) -> list[Value]:
    op = value.op
    if op is None or op.code != "if" or not all(inner.is_pure or inner.code == "if" for inner in op.walk()):
        return [value]
    return [block.yields[op.results.index(value)] for block in op.blocks]


def _last_square(limit: Const, is_included: bool) -> Const:
    """The largest number whose root is below the limit, or at it."""
    real = np.float32 if limit.type is F32 else np.float64
    square = real(limit.value) * real(limit.value) * (1 + 8 * np.finfo(real).eps)
    while np.sqrt(square) > limit.value or (np.sqrt(square) == limit.value and not is_included):
        square = np.nextafter(square, real(0))
    return const(limit.type, square)


def _is_never_negative(value: Value, depth: int = 8) -> bool:
    op = value.op
    if op is None or not depth:
        return isinstance(value, Const) and value.value >= 0
    if op.code in ("mul", "fma"):
        return op.args[0] is op.args[1] and all(_is_never_negative(arg, depth - 1) for arg in op.args[2:])
    return op.code == "add" and all(_is_never_negative(arg, depth - 1) for arg in op.args)


class _Squarer(Simplifier):
    @functools.cached_property
    def _uses(self) -> Counter[Value]:
        ops = list(self.source.body.walk())
        return Counter(
            [*(arg for op in ops for arg in op.args), *(v for op in ops for b in op.blocks for v in b.yields)]
        )

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (place := _limit_place(op)) is None:
            return super().rewrite(op)
        value = op.args[1 - place]
        if value.op is None or value.op.code == "sqrt":
            return [self._compare(op, place, self.new(value))]
        if self._uses[value] > 1:
            return super().rewrite(op)
        sides = []
        for block, own in zip(value.op.blocks, _sides(value), strict=True):
            with self.builder.inside(Block()) as side:
                self.inline(block)
                side.yields = [self._compare(op, place, self.new(own))]
            sides.append(side)
        self.builder.site = value.op.site
        return self.builder.branch(self.new(value.op.args[0]), *sides)

    def _compare(self, op: Op, place: int, value: Value) -> Value:
        pure, limit = self.builder.pure, op.args[place]
        if not (isinstance(limit, Const) and (args := operands(value, "sqrt"))):
            return pure(op.code, *(limit, value)[:: -1 if place else 1])
        if place == 0:
            return pure("lt", _last_square(limit, op.code == "lt"), args[0])
        is_below = pure("le", args[0], _last_square(limit, op.code == "le"))
        return (
            is_below
            if _is_never_negative(args[0])
            else pure("and", is_below, pure("le", const(limit.type, 0), args[0]))
        )
