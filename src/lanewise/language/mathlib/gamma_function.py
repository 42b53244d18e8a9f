"""The gamma function, its logarithm and that one's derivatives, by the recurrence gamma(x + 1) = x * gamma(x)."""

import math

import numpy as np

from lanewise.language.intrinsics import select
from lanewise.language.scalars import fma

from .coefficients import (
    COTANGENT,
    DIGAMMA,
    DIGAMMA_ROOT,
    DIGAMMA_TAIL,
    LGAMMA,
    LN2,
    ONE_LESS_EULER,
    RECIPROCAL_GAMMA,
    STIRLING,
    TRIGAMMA_TAIL,
)
from .formats import INF, NAN, Real, at_most, normalised_bits, pick, polynomial
from .logarithm import log
from .powers import wide_log2

GAMMA_SATURATED = (46.0, 190.0)
"""An even number past which gamma is infinite or zero."""
HEADROOM = (2.0**80, 2.0**200)
STIRLING_CONSTANT = (math.log(2 * math.pi) - 1) / 2


def gamma(x: Real) -> Real:
    n = np.rint(x)
    f = x - n
    limit = pick(x, GAMMA_SATURATED)
    n = at_most(select(n < -limit, select(np.rint(0.5 * n) == 0.5 * n, x.dtype.type(-limit), -limit - 1), n), limit)
    # gamma(x) is gamma(1 + f) times a product, or over one. `unit` keeps that product in range.
    climbs = n >= 1
    headroom = x.dtype.type(pick(x, HEADROOM))
    unit = select(abs(x) < 2, headroom, 1 / headroom)
    product, product_low = _rising_product(unit, f + select(climbs, 1.0, n), select(climbs, n - 1, 1 - n))
    series = polynomial(f, RECIPROCAL_GAMMA)
    reciprocal = fma(f, series, 1.0)
    reciprocal_low = fma(f, series, 1 - reciprocal)
    if climbs:
        result = _wide_quotient(product, product_low, reciprocal, reciprocal_low) / unit
    else:
        divisor = product * reciprocal
        divisor_low = fma(product, reciprocal_low, fma(product_low, reciprocal, fma(product, reciprocal, -divisor)))
        result = _wide_quotient(x.dtype.type(1), x.dtype.type(0), divisor, divisor_low) * unit
    result = select((f == 0) & (x < 0), NAN, result)
    return select(x == 0, 1 / x, select(x == INF, x, result))


def lgamma(x: Real) -> Real:
    n = np.rint(x)
    f = x - n
    if (x > -30) & (x < 10):
        result = _lgamma_by_recurrence(x, n, f)
    else:
        result = _lgamma_by_stirling(x, f)
    return select(((f == 0) & (x <= 0)) | (abs(x) == INF), INF, result)


def gammaln(x: Real) -> Real:
    """SciPy's `lgamma`, which differs at one argument."""
    return select(x == -INF, x, lgamma(x))


def digamma(x: Real) -> Real:
    result = _positive_digamma(select(x < 0, 1 - x, x))
    if x < 0:
        f = x - np.rint(x)
        result = select(f == 0, NAN, result - _pi_cotangent(f))
    return result


def trigamma(x: Real) -> Real:
    size, steps = select(x < 0, 1 - x, x), x.dtype.type(0)
    while size < 6:
        size, steps = size + 1, steps + 1 / (size * size)
    inverse = 1 / size
    square = inverse * inverse
    result = steps + fma(square, fma(inverse, polynomial(square, TRIGAMMA_TAIL), 0.5), inverse)
    if x < 0:
        cotangent = _pi_cotangent(x - np.rint(x))
        result = fma(cotangent, cotangent, math.pi**2) - result
    return result


def _pi_cotangent(f: Real) -> Real:
    """pi / tan(pi f), for `f` no larger than 1/2."""
    return fma(f, polynomial(f * f, COTANGENT), 1 / f)


def _positive_digamma(x: Real) -> Real:
    if not x < 6:
        inverse = 1 / x
        return log(x) - inverse * fma(inverse, polynomial(inverse * inverse, DIGAMMA_TAIL), 0.5)
    steps = select(x < 1, -1 / x, 0.0)
    while x > 2:
        x = x - 1
        steps = steps + 1 / x
    high, low = pick(x, DIGAMMA_ROOT)
    shift = select(x < 1, x.dtype.type(1), 0.0)
    return fma((x - (high - shift) - low) / (x + shift), polynomial(x - (1.5 - shift), DIGAMMA), steps)


def _rising_product(start: Real, factor: Real, count: Real) -> tuple[Real, Real]:
    """`start` times `count` factors that go up in ones, as a sum."""
    high, low = start, start.dtype.type(0)
    while count > 0:
        product = high * factor
        high, low = product, fma(low, factor, fma(high, factor, -product))
        factor, count = factor + 1, count - 1
    return high, low


def _wide_quotient(top: Real, top_low: Real, bottom: Real, bottom_low: Real) -> Real:
    quotient = top / bottom
    return quotient + fma(-quotient, bottom_low, fma(-quotient, bottom, top) + top_low) / bottom


def _wide_log(x: Real) -> tuple[Real, Real]:
    """log(abs(x)) as a sum."""
    log2, log2_low = wide_log2(x, normalised_bits(x))
    ln2, ln2_low = pick(x, LN2)
    high = log2 * ln2
    return high, fma(log2_low, ln2, fma(log2, ln2_low, fma(log2, ln2, -high)))


def _lgamma_by_recurrence(x: Real, n: Real, f: Real) -> Real:
    """lgamma(2 + f), plus or minus the logarithm of the factors between there and `x = n + f`."""
    climbs = n >= 2
    product, product_low = _rising_product(x.dtype.type(1), select(climbs, f + 2, x), select(climbs, n - 2, 1 - n))
    # On the way down the last factor is 1 + f, which may not be a float.
    last = select(climbs, 0.0, f)
    whole = fma(product, last, product)
    whole_low = fma(product, last, product - whole) + fma(product_low, last, product_low)
    high, low = _wide_log(whole)
    sign = select(climbs, x.dtype.type(1), -1.0)
    slope, slope_low = pick(x, ONE_LESS_EULER)
    curve = f * fma(f, polynomial(f, LGAMMA), slope_low)
    return fma(f, slope, sign * high) + fma(sign, low + whole_low / whole, curve)


def _lgamma_by_stirling(x: Real, f: Real) -> Real:
    size = abs(x)
    inverse = 1 / size
    rest = fma(inverse, polynomial(inverse * inverse, STIRLING), STIRLING_CONSTANT)
    if x < 0:
        # The reflection formula, with sin(pi f) / pi = f / (gamma(1 + f) * gamma(1 - f)).
        sine = f * fma(f, polynomial(f, RECIPROCAL_GAMMA), 1.0) * fma(-f, polynomial(-f, RECIPROCAL_GAMMA), 1.0)
        rest = rest + log(abs(x * sine))
    high, low = _wide_log(size)
    result = fma(size - 0.5, high - 1, fma(size, low, rest))
    return select(x < 0, -result, result)
