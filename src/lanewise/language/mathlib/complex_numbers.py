"""Complex arithmetic on real and imaginary parts. Roundings and special values follow NumPy's scalars."""

import numpy as np

from lanewise.language.intrinsics import scale, select
from lanewise.language.scalars import fma

from .coefficients import LN2
from .exponential import SATURATED, expm1_near_zero, reduce_by_ln2
from .formats import (
    INF,
    NAN,
    Real,
    at_least,
    at_most,
    bits_of,
    copysign,
    format_of,
    is_finite_nonzero,
    pick,
    split_around_one,
)
from .logarithm import log1p
from .powers import hypot
from .trigonometric import arctan2, cos, sin


def multiply(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real]:
    return a * c - b * d, a * d + b * c


def divide(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real]:
    """Smith's method, which never squares the divisor."""
    is_wide = abs(c) >= abs(d)
    larger, smaller = select(is_wide, c, d), select(is_wide, d, c)
    ratio = smaller / larger
    inverse = 1 / (larger + smaller * ratio)
    real = select(is_wide, a + b * ratio, a * ratio + b) * inverse
    imaginary = select(is_wide, b - a * ratio, b * ratio - a) * inverse
    by_zero = (c == 0) & (d == 0)
    return select(by_zero, a * INF, real), select(by_zero, b * INF, imaginary)


def complex_exp(x: Real, y: Real) -> tuple[Real, Real]:
    limit, step = pick(x, SATURATED), format_of(x).bias - 1
    n, r = reduce_by_ln2(at_most(at_least(x, -limit), 2 * limit))
    length = scale(1 + expm1_near_zero(r), at_most(n, step))
    real, imaginary = length * cos(y), length * sin(y)
    # exp(x) alone would overflow where its product with a small sine does not.
    while n > step:
        n = n - step
        growth = scale(x.dtype.type(1), at_most(n, step))
        real, imaginary = real * growth, imaginary * growth
    if (abs(x) == INF) & (not abs(y) < INF):
        real, imaginary = select(x > 0, x, 0.0), select(x > 0, NAN, _with_sign_of(x.dtype.type(0), y))
    return real, select(y == 0, y, imaginary)


def complex_sqrt(x: Real, y: Real) -> tuple[Real, Real]:
    factor, _ = _rescaling(x, y)
    a, b = x * factor, y * factor
    larger = np.sqrt(0.5 * (abs(a) + hypot(a, b))) * _inverse_root(factor)
    larger = select(abs(y) == INF, INF, larger)
    smaller = select(abs(y) == INF, INF, select(larger == 0, 0.0, abs(y) / (2 * larger)))
    return select(x < 0, smaller, larger), _with_sign_of(select(x < 0, larger, smaller), y)


def complex_log(x: Real, y: Real) -> tuple[Real, Real]:
    factor, octaves = _rescaling(x, y)
    length = hypot(x * factor, y * factor)
    # The logarithm would magnify the rounding error of `length`, so that only chooses the octave.
    k, _ = split_around_one(x, bits_of(length))
    shrink = scale(x.dtype.type(1), -k)
    excess = _squares_less_one(x * factor * shrink, y * factor * shrink)
    real = fma(k - octaves, pick(x, LN2)[0], 0.5 * log1p(excess))
    return select(is_finite_nonzero(length), real, select(length == 0, -INF, length)), arctan2(y, x)


def complex_power(a: Real, b: Real, c: Real, d: Real) -> tuple[Real, Real]:
    one, zero = a.dtype.type(1), a.dtype.type(0)
    if (c == 0) & (d == 0):
        return one, zero
    if (a == 0) & (b == 0):
        both = select(c > 0, zero, NAN)
        return both, both
    if (d == 0) & (abs(c) < 100) & (np.trunc(c) == c):
        return _whole_power(a, b, np.int32(c))
    log_length, angle = complex_log(a, b)
    x, y = multiply(log_length, angle, c, d)
    return complex_exp(x, y)


def _whole_power(a: Real, b: Real, n: np.int32) -> tuple[Real, Real]:
    one, zero = a.dtype.type(1), a.dtype.type(0)
    if (n >= 1) & (n <= 3):
        # Starting from 1 would turn an infinite part into NaN.
        real, imaginary = a, b
        while n > 1:
            real, imaginary = multiply(a, b, real, imaginary)
            n = n - 1
        return real, imaginary
    real, imaginary = one, zero
    remaining = abs(n)
    while remaining > 0:
        if remaining & 1 != 0:
            real, imaginary = multiply(real, imaginary, a, b)
        a, b = multiply(a, b, a, b)
        remaining = remaining >> 1
    if n < 0:
        return divide(one, zero, real, imaginary)
    return real, imaginary


def _with_sign_of(size: Real, y: Real) -> Real:
    """A NaN counts as positive, because devices give it different signs."""
    return select(y == y, copysign(size, y), size)


def _rescaling(x: Real, y: Real) -> tuple[Real, Real]:
    """An even power of two that takes a number away from overflow and from the subnormals; and its log2."""
    form = format_of(x)
    size = abs(x) + abs(y)
    is_large, is_small = size > form.huge / 4, size < form.tiny * 4
    factor = select(is_large, 2.0**-4, select(is_small, 2.0**60, x.dtype.type(1)))
    return factor, select(is_large, -4.0, select(is_small, 60.0, x.dtype.type(0)))


def _inverse_root(factor: Real) -> Real:
    return select(factor < 1, 4.0, select(factor > 1, 2.0**-30, factor))


def _squares_less_one(x: Real, y: Real) -> Real:
    """x**2 + y**2 - 1, with the rounding errors that cancellation would expose added back."""
    first, second = x * x, y * y
    total, total_low = _exact_sum(first, second)
    errors, errors_low = _exact_sum(fma(x, x, -first), fma(y, y, -second))
    return total - 1 + total_low + errors + errors_low


def _exact_sum(a: Real, b: Real) -> tuple[Real, Real]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)
