"""Powers and roots.

`power` multiplies the error of a logarithm by up to a thousand, so it carries that logarithm as the sum of two floats.
"""

import numpy as np

from lanewise.language.intrinsics import fast_math, scale, select
from lanewise.language.scalars import fma

from .coefficients import CBRT, LN2, POWER_EXP2, POWER_LOG2, POWER_LOG2_REST, TWO_LOG2_E, TWO_THIRDS_LOG2_E
from .exponential import LOG2_E, SATURATED, exp2_in_range
from .formats import (
    INF,
    NAN,
    Integer,
    Real,
    bits_of,
    flip_sign,
    format_of,
    is_finite_nonzero,
    is_irregular,
    is_single,
    normalised_bits,
    pick,
    polynomial,
    split_around_one,
)
from .logarithm import log_near_one

HYPOT_RESCALE = (2.0**90, 2.0**600)


def wide_log2(x: Real, bits: Integer) -> tuple[Real, Real]:
    """log2 of the number of `x`'s type that has `bits`, as a sum with 7 to 11 more good bits than that type."""
    k, m = split_around_one(x, bits)
    f = m - 1
    # log(m) = 2 atanh(s), for s = f / (2 + f).
    inverse = 1 / (m + 1)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2.0, f)) * inverse
    slope, slope_low = pick(x, TWO_LOG2_E)
    linear = fma(s, slope, k)
    low = fma(s, slope_low, fma(s, slope, k - linear))
    square = s * s
    if is_single(x):
        curve = square * polynomial(square, POWER_LOG2)
    else:
        curve, curve_low = _wide_curve(s, square)
        low = fma(curve_low, s, low)
    high = fma(curve, s, linear)
    return high, fma(s_low, fma(curve, 3.0, slope), low) + fma(curve, s, linear - high)


def power(x: Real, y: Real) -> Real:
    bits = bits_of(x)
    irregular = is_irregular(x)
    if irregular:
        bits = normalised_bits(x)
    if fast_math() and is_single(x):
        k, m = split_around_one(x, bits)
        exponent = y * fma(log_near_one(m - 1, roughly=False), LOG2_E, k)
        result = exp2_in_range(exponent)
    else:
        high, low = wide_log2(x, bits)
        exponent = y * high
        n = np.rint(exponent)
        result = scale(_exp2_of_sum(fma(y, high, -n), y, low), n)
    in_range = abs(exponent) <= pick(x, SATURATED)
    if irregular | (not in_range):
        result = _mend_power(x, y, result, in_range)
    return result


def cbrt(x: Real) -> Real:
    k, m = split_around_one(x, normalised_bits(x))
    third = np.rint(k * (1 / 3))
    left_over = fma(third, -3.0, k)
    cube = scale(m, left_over)
    root = polynomial(m - 1, CBRT)
    root = select(left_over == 0, root, root * select(left_over > 0, x.dtype.type(2 ** (1 / 3)), 2 ** (-1 / 3)))
    # One step of Halley's method, on a residual exact enough to find perfect cubes.
    square = root * root
    residual = fma(-fma(root, root, -square), root, fma(-square, root, cube))
    root = fma(root, residual / fma(residual, -2.0, 3 * cube), root)
    return select(is_finite_nonzero(x), flip_sign(scale(root, third), bits_of(x)), x)


def hypot(x: Real, y: Real) -> Real:
    form = format_of(x)
    squares = fma(x, x, y * y)
    result = np.sqrt(squares)
    if not ((squares >= form.tiny * 2.0**form.fraction_bits) & (squares < INF)):
        step = x.dtype.type(pick(x, HYPOT_RESCALE))
        factor = select(squares < 1, step, 1 / step)
        a, b = x * factor, y * factor
        result = np.sqrt(fma(a, a, b * b)) * select(squares < 1, 1 / step, step)
        result = select((abs(x) == INF) | (abs(y) == INF), INF, result)
    return result


def _wide_curve(s: Real, square: Real) -> tuple[Real, Real]:
    """What the cubic and later terms of log2(m) multiply `s` by, as a sum."""
    first, first_low = pick(s, TWO_THIRDS_LOG2_E)
    rest = polynomial(square, POWER_LOG2_REST)
    series = fma(square, rest, first)
    series_low = fma(square, rest, first - series) + first_low
    curve = square * series
    return curve, fma(square, series_low, fma(fma(s, s, -square), series, fma(square, series, -curve)))


def _exp2_of_sum(r: Real, y: Real, low: Real) -> Real:
    """2**(r + y * low), for a sum of at most 1/2."""
    if is_single(r):
        total = fma(y, low, r)
        return fma(total, polynomial(total, POWER_EXP2), 1.0)
    # Only the last rounding is a large one, so that a power that float64 can hold, like 10.0**15, comes out exact.
    slope = pick(r, POWER_EXP2)[0]
    linear = fma(r, slope, 1.0)
    rest = fma(r * r, polynomial(r, POWER_EXP2, 1), fma(r, slope, 1 - linear))
    return linear + fma(y * low * pick(r, LN2)[0], linear + rest, rest)


def _mend_power(x: Real, y: Real, result: Real, in_range: bool) -> Real:
    """C99's special cases. `result` is `abs(x)**y` if `x` is finite and not zero, and the exponent was `in_range`."""
    size = abs(x)
    saturated = select((size > 1) == (y > 0), x.dtype.type(INF), 0.0)
    result = select(in_range & is_finite_nonzero(x), result, saturated)
    result = select((size == 1) | (y == 0), 1.0, result)
    is_whole = np.trunc(y) == y
    is_odd = is_whole & (np.trunc(0.5 * y) != 0.5 * y)
    result = select(is_odd, flip_sign(result, bits_of(x)), result)
    is_complex = (x < 0) & (size < INF) & (not is_whole)
    return select(is_complex | ((x != x) & (y != 0)) | ((y != y) & (x != 1)), NAN, result)
