"""Runs IR that has no effects on NumPy scalars, with the bits that a device would give.

Unlike `constants`, it makes no `Const`, so it may see new numbers at every launch without keeping them.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from . import Block, Const, Op, Undefined, Value

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "div": np.divide, "sqrt": np.sqrt,
    "abs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "min": min, "max": max, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shl": np.left_shift, "shr": np.right_shift,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "within": lambda a, b: 0 <= a < b,
    "select": lambda condition, a, b: a if condition else b,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "quot": lambda a, b: int(Fraction(int(a), int(b) or 1)),
    "mul_high": lambda a, b: int(a) * int(b) >> 8 * a.itemsize,
    "clz": lambda a: 8 * a.itemsize - int(a.view(f"u{a.itemsize}")).bit_length(),
    "popcount": lambda a: int(a.view(f"u{a.itemsize}")).bit_count(),
    "from_half": lambda a: a.view(np.float16),
    "to_half": lambda a: a.astype(np.float16).view(np.uint16),
}  # fmt: skip


def interpret(block: Block, slots: Mapping[int, Any]) -> list[Any]:
    """What `block` yields. It may hold pure operations, reads of tables, branches and loops."""
    machine = _Machine(slots)
    with np.errstate(all="ignore"):
        machine.run(block)
    return machine.read(block.yields)


def _fma(a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(a) and np.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    # On the way to a float32, an inexact sum takes the odd neighbour, so that rounding twice does no harm.
    if a.itemsize == 4 and nearest != exact and not np.float64(nearest).view(np.uint64) & 1:
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


class _Machine:
    def __init__(self, slots: Mapping[int, Any]) -> None:
        self.slots = slots
        self.values: dict[Value, Any] = {}

    def read(self, values: list[Value]) -> list[Any]:
        return [self._read(value) for value in values]

    def _read(self, value: Value) -> Any:
        if isinstance(value, Const | Undefined):
            return value.type.dtype.type(value.value if isinstance(value, Const) else 0)
        return self.values[value]

    def run(self, block: Block) -> list[Any] | None:
        """Gives a loop's results if it came to a `break_if` that holds."""
        for op in block.ops:
            args = self.read(op.args)
            if op.code != "break_if":
                self.values.update(zip(op.results, self._results(op, args), strict=True))
            elif args[0]:
                return args[1:]
        return None

    def _results(self, op: Op, args: list[Any]) -> list[Any]:
        if op.code == "if":
            side = op.blocks[0 if args[0] else 1]
            self.run(side)
            return self.read(side.yields)
        if op.code == "loop":
            body = op.blocks[0]
            while True:
                self.values.update(zip(body.params, args, strict=True))
                if (results := self.run(body)) is not None:
                    return results
                args = self.read(body.yields)
        type = op.result.type
        number = self._number(op, args)
        return [type.dtype.type(type.wrap(int(number)) if type.is_integer else number)]

    def _number(self, op: Op, args: list[Any]) -> Any:
        type = op.result.type
        match op.code:
            case "slot":
                return self.slots[op.attr]
            case "load":
                return np.take(op.attr.data, args[0], mode="clip")
            case "fma":
                return _fma(*args)
            case "bitcast":
                return args[0].view(type.dtype)
            case "cast" if type.is_integer and op.args[0].type.is_float:
                return 0 if np.isnan(args[0]) else min(max(float(args[0]), type.min), type.max)
            case "cast":
                return args[0].astype(type.dtype)
        return _FUNCTIONS[op.code](*args)
