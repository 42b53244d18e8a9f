"""What the pure operations mean, in NumPy, with the bits that a device would give."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from .nodes import Const, const
from .types import Number, Type


def _fma(a: np.floating, b: np.floating, c: np.floating) -> Number:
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


_ON_ARRAYS: dict[str, Callable[..., Number]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg, "div": operator.truediv,
    "sqrt": np.sqrt, "abs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "floordiv": operator.floordiv, "quot": operator.floordiv, "mod": operator.mod, "min": np.minimum, "max": np.maximum,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert,
    "shl": operator.lshift, "shr": operator.rshift,
    "eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le,
    "within": lambda a, b: (0 <= a) & (a < b),
    "likely": np.asarray, "select": np.where, "cast": np.asarray,
    "scale": lambda a, b: np.ldexp(a, b.astype(np.int32)),
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "from_half": lambda a: a.view(np.float16),
    "to_half": lambda a: a.astype(np.float16).view(np.uint16),
}  # fmt: skip
_ON_EACH_NUMBER: dict[str, Callable[..., Number]] = {
    "fma": _fma,
    "mul_high": lambda a, b: int(a) * int(b) >> 8 * a.itemsize,
    "clz": lambda a: 8 * a.itemsize - int(a.view(f"u{a.itemsize}")).bit_length(),
    "popcount": lambda a: int(a.view(f"u{a.itemsize}")).bit_count(),
}
EVALUATED = frozenset({*_ON_ARRAYS, *_ON_EACH_NUMBER, "bitcast"})
"""Every pure operation that depends on its arguments alone."""


def evaluate(code: str, args: Sequence[Number], type: Type) -> Number:
    """On NumPy scalars, or on vectors that broadcast."""

    def saturated(number: Number) -> Number:
        return 0 if np.isnan(number) else int(min(max(float(number), type.min), type.max))

    if code == "bitcast":
        return args[0].view(type.dtype)
    each = saturated if code == "cast" and type.is_integer and args[0].dtype.kind == "f" else _ON_EACH_NUMBER.get(code)
    with np.errstate(all="ignore"):
        if each is None:
            return _ON_ARRAYS[code](*args).astype(type.dtype)[()]
        numbers = np.broadcast(*args)
        return np.array([each(*group) for group in numbers], type.dtype).reshape(numbers.shape)[()]


def fold(code: str, args: Sequence[Const], type: Type) -> Const | None:
    """None where it takes more than the arguments, or for a NaN whose bits a Python float might not keep."""
    if code not in EVALUATED:
        return None
    result = evaluate(code, [arg.type.dtype.type(arg.value) for arg in args], type)
    return None if code == "bitcast" and result != result else const(type, result)
