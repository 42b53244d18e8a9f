"""Logarithms, and the functions that are a logarithm of something."""

import math

import numpy as np

from lanewise.language.intrinsics import fast_math, scale, select
from lanewise.language.scalars import fma

from .coefficients import FAST_LOG, LN2, LOG, LOG10_2, LOG_RATIO
from .exponential import LOG2_E, exp, exp2
from .formats import (
    INF,
    NAN,
    Real,
    bits_of,
    flip_sign,
    is_finite_nonzero,
    is_irregular,
    is_single,
    normalised_bits,
    pick,
    polynomial,
    split_around_one,
)

LOG10_E = math.log10(math.e)
DWARFS_ONE = 2.0**60
"""Adding 1 to a number this large changes nothing, and its square is still finite."""


def log_near_one(f: Real, roughly: bool) -> Real:
    """log(1 + f), for 1 + f from sqrt(1/2) to sqrt(2)."""
    if is_single(f):
        return fma(f * f, polynomial(f, FAST_LOG if roughly else LOG), f)
    # A division saves float64 fourteen terms. 2 s = f - s * f, so the error of s only meets a small factor.
    s = f / (2 + f)
    square = s * s
    return fma(s, fma(square, polynomial(square, LOG_RATIO), -f), f)


def log(x: Real) -> Real:
    k, octave, rest = _log_terms(x, pick(x, LN2)[0])
    return fma(k, octave, rest)


def log2(x: Real) -> Real:
    k, octave, rest = _log_terms(x, 1.0)
    return fma(rest, LOG2_E, k * octave)


def log10(x: Real) -> Real:
    high, low = pick(x, LOG10_2)
    k, octave, rest = _log_terms(x, high)
    return fma(k, octave, fma(rest, LOG10_E, k * low))


def log1p(x: Real) -> Real:
    k, _ = split_around_one(x, bits_of(1 + x))
    shrink = scale(x.dtype.type(1), -k)
    result = fma(k, pick(x, LN2)[0], log_near_one(fma(x, shrink, shrink - 1), roughly=fast_math()))
    if not ((x > -1) & is_finite_nonzero(x)):
        result = select(x > -1, x, select(x == -1, x.dtype.type(-INF), NAN))
    return result


def arcsinh(x: Real) -> Real:
    size = abs(x)
    excess = fma(size, size / (1 + np.sqrt(fma(size, size, 1.0))), size)
    return flip_sign(_log1p_or_doubled(excess, size), bits_of(x))


def arccosh(x: Real) -> Real:
    above = x - 1
    excess = above + np.sqrt(fma(above, above, 2 * above))
    return select(x < 1, NAN, _log1p_or_doubled(excess, x))


def arctanh(x: Real) -> Real:
    size = abs(x)
    return flip_sign(0.5 * log1p(2 * (size / (1 - size))), bits_of(x))


def logaddexp(x: Real, y: Real) -> Real:
    return select(x > y, x, y) + log1p(exp(-_distance(x, y)))


def logaddexp2(x: Real, y: Real) -> Real:
    return select(x > y, x, y) + select(x == y, 1.0, LOG2_E * log1p(exp2(-_distance(x, y))))


def _log_terms(x: Real, log_of_two: float) -> tuple[Real, Real, Real]:
    """For `x = m * 2**k`: `k`, the factor that it needs, and log(m).

    That factor is `log_of_two`, except where an infinite or NaN one gives the right special result for free.
    """
    bits = bits_of(x)
    octave = x.dtype.type(log_of_two)
    if is_irregular(x):
        bits = normalised_bits(x)
        octave = select(x >= 0, select(is_finite_nonzero(x), octave, INF), NAN)
    k, m = split_around_one(x, bits)
    return k, octave, log_near_one(m - 1, roughly=fast_math())


def _log1p_or_doubled(excess: Real, size: Real) -> Real:
    """log(1 + excess); or log(2 * size), which is the same, where computing `excess` may have overflowed."""
    is_large = size > DWARFS_ONE
    result = log1p(select(is_large, size, excess))
    return select(is_large, result + pick(size, LN2)[0], result)


def _distance(x: Real, y: Real) -> Real:
    """Zero for equal infinities too."""
    return select(x == y, 0.0, abs(x - y))
