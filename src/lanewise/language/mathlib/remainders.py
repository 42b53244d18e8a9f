"""Exact remainders of floats, and the floored division that goes with Python's `%`."""

import numpy as np

from lanewise.language.intrinsics import select
from lanewise.language.scalars import bitcast, fma

from .formats import INF, Real, bits_of, copysign, flip_sign, format_of, normalised_bits


def fmod(x: Real, y: Real) -> Real:
    return copysign(_positive_remainder(abs(x), abs(y)), x)


def remainder(x: Real, y: Real) -> Real:
    _, rest, is_sure = _by_one_division(x, y)
    if not is_sure:
        truncated = fmod(x, y)
        rest = select(_has_wrong_sign(truncated, y), truncated + y, truncated)
    return copysign(rest, y)


def floored_divmod(x: Real, y: Real) -> tuple[Real, Real]:
    whole, rest, is_sure = _by_one_division(x, y)
    if not is_sure:
        whole, rest = _by_exact_remainder(x, y)
    return whole, copysign(rest, y)


def _by_one_division(x: Real, y: Real) -> tuple[Real, Real, bool]:
    """The floored quotient, the remainder, and whether they are right: the division may round up to a whole number."""
    whole = np.floor(x / y)
    rest = fma(-whole, y, x)
    size = flip_sign(rest, bits_of(y))
    return whole, rest, (size >= 0) & (size < abs(y)) & (abs(whole) < 2.0 ** (format_of(x).fraction_bits - 3))


def _by_exact_remainder(x: Real, y: Real) -> tuple[Real, Real]:
    """The steps and roundings are those of CPython and NumPy."""
    truncated = fmod(x, y)
    steps_back = _has_wrong_sign(truncated, y)
    quotient = (x - truncated) / y
    quotient = select(steps_back, quotient - 1, quotient)
    whole = np.floor(quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    ratio = x / y
    return select(y == 0, ratio, copysign(whole, ratio)), select(steps_back, truncated + y, truncated)


def floor_divide(x: Real, y: Real) -> Real:
    return floored_divmod(x, y)[0]


def ieee_remainder(x: Real, y: Real) -> Real:
    step = abs(y)
    # What is left after an even number of steps tells which way a tie goes.
    rest = _positive_remainder(abs(x), 2 * step)
    if 2 * rest > step:
        rest = rest - step
        rest = select(2 * rest >= step, rest - step, rest)
    return flip_sign(rest, bits_of(x))


def _has_wrong_sign(truncated: Real, y: Real) -> bool:
    return (truncated != 0) & ((truncated < 0) != (y < 0))


def _positive_remainder(size: Real, step: Real) -> Real:
    form = format_of(size)
    # A quotient this small is within one of the truth, even from an approximate division.
    safe_ratio = 2.0 ** (form.fraction_bits - 2)
    if size > step * safe_ratio:
        fraction_mask = (1 << form.fraction_bits) - 1
        significand = bitcast(normalised_bits(step) & fraction_mask | form.bias << form.fraction_bits, size.dtype)
        while (size > step * safe_ratio) & (size < INF) & (step > 0):
            # A power of two times `step`, some way below `size`.
            leading_bit = bitcast(bits_of(size) & ~fraction_mask, size.dtype)
            size = _short_remainder(
                size, significand * (2 / safe_ratio) * select(leading_bit > 0, leading_bit, form.tiny)
            )
    return select(size < step, size, _short_remainder(size, step))


def _short_remainder(size: Real, step: Real) -> Real:
    rest = fma(-np.rint(size / step), step, size)
    return select(rest < 0, rest + step, rest)
