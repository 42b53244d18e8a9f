"""Scalar operations that Python and NumPy lack. They work on the host too, with the same bits."""

import math

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import ArgumentTypeError
from lanewise.ir.elements import is_float

from .hints import Number, RealNumber


def fma(a: RealNumber, b: RealNumber, c: RealNumber) -> Number:
    """`a * b + c`, rounded once, in the operands' common float type."""
    dtype = np.result_type(a, b, c, 0.0)
    if not is_float(dtype):
        raise ArgumentTypeError(f"lw.fma takes real numbers, not {dtype}: pass those.")
    with np.errstate(all="ignore"):
        x, y, z = (float(dtype.type(number)) for number in (a, b, c))
        result = dtype.type(_fused(x, y, z, narrow=dtype.itemsize < 8))
    return result if _any_typed(a, b, c) else float(result)


def bitcast(v: Number, dtype: DTypeLike) -> Number:
    """The bits of `v` as a value of `dtype`, which must have the same size."""
    source = np.int64(v) if type(v) is int and v < 2**63 else np.asarray(v)[()]
    if source.dtype.itemsize != np.dtype(dtype).itemsize:
        raise ArgumentTypeError(
            f"lw.bitcast needs types of one size: cast the {source.dtype}, or replace {np.dtype(dtype)}."
        )
    return source.view(dtype)


def mul_high(a: Number, b: Number) -> Number:
    """The upper half of the full product of two integers, in their common type."""
    dtype = _integer_type("mul_high", a, b)
    high = int(dtype.type(a)) * int(dtype.type(b)) >> 8 * dtype.itemsize
    return dtype.type(high) if _any_typed(a, b) else high


def count_leading_zeros(v: Number) -> Number:
    """The number of zero bits above the highest one bit of an integer, in its own type."""
    dtype = _integer_type("count_leading_zeros", v)
    count = 0 if v < 0 else 8 * dtype.itemsize - int(v).bit_length()
    return dtype.type(count) if _any_typed(v) else count


def _any_typed(*numbers: Number) -> bool:
    return any(isinstance(number, np.generic) for number in numbers)


def _integer_type(caller: str, *numbers: Number) -> np.dtype[np.integer]:
    dtype = np.result_type(*numbers)
    if dtype.kind not in "iu":
        raise ArgumentTypeError(f"lw.{caller} takes integers of a common type, not {dtype}: cast its arguments.")
    return dtype


def _fused(a: float, b: float, c: float, narrow: bool) -> float:
    """The exact result as a float64: the nearest, or if `narrow` the odd neighbour, which is safe to round again."""
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (number.as_integer_ratio() for number in (a, b, c))
    top, bottom = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom, a_bottom * b_bottom * c_bottom
    excess = top.bit_length() - 53
    if narrow and excess > 0:
        top = (top >> excess | bool(top & (1 << excess) - 1)) << excess
    try:
        return top / bottom
    except OverflowError:
        return math.inf if top > 0 else -math.inf
