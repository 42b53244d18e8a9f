"""The functions of `scipy.special` that turn scores into probabilities, and back."""

import math

import numpy as np

from lanewise.language.intrinsics import select
from lanewise.language.scalars import fma

from .coefficients import ERFINV, ERFINV_TAIL, SQRT_HALF
from .error_function import erfc
from .exponential import exp
from .formats import INF, Real, at_least, at_most, bits_of, flip_sign, pick, polynomial
from .logarithm import DWARFS_ONE, log, log1p


def expit(x: Real) -> Real:
    decay = exp(-abs(x))
    return select(x < 0, decay, 1.0) / (1 + decay)


def logit(p: Real) -> Real:
    smaller = select(p < 0.5, p, 1 - p)
    size = log1p(fma(smaller, -2.0, 1.0) / smaller)
    if smaller < 1 / DWARFS_ONE:  # The quotient may have overflowed.
        size = -log(smaller)
    return select(p < 0.5, -size, size)


def xlogy(x: Real, y: Real) -> Real:
    return select((x == 0) & (y == y), 0.0, x * log(y))


def ndtr(x: Real) -> Real:
    high, low = pick(x, SQRT_HALF)
    depth = at_most(at_least(-x, -40.0), 40.0)
    z = depth * high
    half = 0.5 * erfc(z)
    # Far out, erfc magnifies the rounding error of z, so that is taken back.
    return fma(half, -2 * at_least(z, 0.0) * fma(depth, low, fma(depth, high, -z)), half)


def erfinv(y: Real) -> Real:
    return flip_sign(_inverse_erf(abs(y), 1 - abs(y)), bits_of(y))


def ndtri(p: Real) -> Real:
    tail = 2 * select(p < 0.5, p, 1 - p)
    size = math.sqrt(2) * _inverse_erf(1 - tail, tail)
    return select(p < 0.5, -size, size)


def _inverse_erf(y: Real, tail: Real) -> Real:
    """For a `y` that is not negative. `tail` is `1 - y`, and each is precise where it is the smaller."""
    result = y * polynomial(-2 - log(tail * (1 + y)), ERFINV)
    if tail < 2.0**-8:
        w = -log(tail)
        result = select(tail == 0, INF, np.sqrt(w) * polynomial(log(w) - 4, ERFINV_TAIL))
    return result
